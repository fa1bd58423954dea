#include "compiler/tuning/encode.h"

#include <string.h>

static void put_subject(Text *out, Subject subject)
{
    bytes_put_integer(out, (int64_t)subject.op);
    bytes_put_string(out, subject.shape);
}

static Subject get_subject(ByteReader *reader)
{
    uint64_t op = (uint64_t)bytes_get_integer(reader);
    return (Subject){op, bytes_get_string(reader)};
}

void tuned_put(Text *out, TunedRecords records)
{
    bytes_put_integer(out, records.count);
    FOR_EACH (record, records) {
        bytes_put_string(out, record->target);
        put_subject(out, record->subject);
        bytes_put_integer(out, record->picks.count);
        FOR_EACH (pick, record->picks) {
            bytes_put_string(out, pick->decision);
            bytes_put_string(out, pick->value);
        }
    }
}

TunedRecords tuned_get(Arena *arena, ByteReader *reader)
{
    TunedRecords records = {0};
    for (int left = bytes_get_count(reader); left > 0; left--) {
        TunedRecord record = {.target = bytes_get_string(reader)};
        record.subject = get_subject(reader);
        for (int picks = bytes_get_count(reader); picks > 0; picks--) {
            const char *decision = bytes_get_string(reader);
            LIST_PUSH(arena, record.picks, (Pick){decision, bytes_get_string(reader)});
        }
        LIST_PUSH(arena, records, record);
    }
    return records;
}

Hash tuned_hash(TunedRecords records)
{
    if (records.count == 0)
        return (Hash){0};
    Arena arena = {0};
    Text encoded = {.arena = &arena};
    tuned_put(&encoded, records);
    Hash hash = hash_bytes(encoded.data, encoded.length);
    arena_free(&arena);
    return hash;
}

static void put_decision(Text *out, const Decision *decision)
{
    bytes_put_string(out, decision->name);
    bytes_put_string(out, decision->taken);
    bytes_put_integer(out, decision->offers.count);
    FOR_EACH (offer, decision->offers) {
        int64_t cost;
        memcpy(&cost, &offer->cost, sizeof cost);
        bytes_put_string(out, offer->value);
        bytes_put_integer(out, cost);
    }
}

static Decision *get_decision(Arena *arena, ByteReader *reader)
{
    Decision *decision = NEW(arena, Decision);
    decision->name = bytes_get_string(reader);
    decision->taken = bytes_get_string(reader);
    for (int left = bytes_get_count(reader); left > 0; left--) {
        Alternative offer = {.value = bytes_get_string(reader)};
        int64_t cost = bytes_get_integer(reader);
        memcpy(&offer.cost, &cost, sizeof cost);
        LIST_PUSH(arena, decision->offers, offer);
    }
    return decision;
}

void survey_put(Text *out, Topics survey)
{
    bytes_put_integer(out, survey.count);
    FOR_EACH (topic, survey) {
        put_subject(out, (*topic)->subject);
        bytes_put_string(out, (*topic)->stages.items[0]);
        bytes_put_integer(out, (*topic)->launches.count);
        FOR_EACH (launch, (*topic)->launches)
            bytes_put_integer(out, *launch);
        bytes_put_integer(out, (*topic)->decisions.count);
        FOR_EACH (decision, (*topic)->decisions)
            put_decision(out, *decision);
    }
}

Topics survey_get(Arena *arena, ByteReader *reader, int launch_count)
{
    Topics survey = {0};
    for (int left = bytes_get_count(reader); left > 0; left--) {
        Topic *topic = NEW(arena, Topic);
        topic->subject = get_subject(reader);
        LIST_PUSH(arena, topic->stages, bytes_get_string(reader));
        for (int launches = bytes_get_count(reader); launches > 0; launches--)
            LIST_PUSH(arena, topic->launches, bytes_get_index(reader, launch_count));
        for (int decisions = bytes_get_count(reader); decisions > 0; decisions--)
            LIST_PUSH(arena, topic->decisions, get_decision(arena, reader));
        LIST_PUSH(arena, survey, topic);
    }
    return survey;
}
