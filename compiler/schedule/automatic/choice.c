#include "compiler/schedule/automatic/choice.h"

#include <inttypes.h>
#include <math.h>

#include "compiler/tuning/subject.h"

static Topic *note_topic(Schedule *schedule, const Stage *stage, Subject subject)
{
    Arena *arena = schedule->graph->arena;
    Topic *topic = survey_find(*schedule->survey, subject);
    if (!topic) {
        topic = NEW(arena, Topic);
        topic->subject = subject;
        LIST_PUSH(arena, *schedule->survey, topic);
    }
    if (!names_contain(topic->stages, stage->name))
        LIST_PUSH(arena, topic->stages, stage->name);
    return topic;
}

Choice choice_start(Schedule *schedule, const Stage *stage, const char *decision)
{
    Choice choice = {.arena = schedule->graph->arena, .least = INFINITY};
    Subject subject;
    if (!schedule->survey || !subject_of(schedule, stage, &subject))
        return choice;
    Topic *topic = note_topic(schedule, stage, subject);
    choice.noted = topic_find(topic, decision);
    if (!choice.noted) {
        choice.noted = NEW(choice.arena, Decision);
        LIST_PUSH(choice.arena, topic->decisions, choice.noted);
    }
    *choice.noted = (Decision){.name = decision};
    const TunedRecord *record = tuned_find(schedule->tuned, topic->subject);
    choice.wanted = record ? picks_find(record->picks, decision) : NULL;
    return choice;
}

bool choice_offer(Choice *choice, double cost, const char *format, ...)
{
    Text value = {.arena = choice->arena};
    if (choice->noted && cost < INFINITY) {
        va_list arguments;
        va_start(arguments, format);
        text_vformat(&value, format, arguments);
        va_end(arguments);
        LIST_PUSH(choice->arena, choice->noted->offers, (Alternative){text_string(&value), cost});
        if (choice->wanted && strcmp(choice->wanted, text_string(&value)) == 0)
            cost = -INFINITY;
    }
    if (!(cost < choice->least))
        return false;
    choice->least = cost;
    if (choice->noted)
        choice->noted->taken = text_string(&value);
    return true;
}

bool choose_whether(Schedule *schedule, const Stage *stage, const char *decision, bool usual)
{
    Choice choice = choice_start(schedule, stage, decision);
    choice_offer(&choice, usual, "no");
    return choice_offer(&choice, !usual, "yes");
}

int64_t choose_number(Schedule *schedule, const Stage *stage, const char *decision, int64_t usual,
                      int64_t least, int64_t most)
{
    Choice choice = choice_start(schedule, stage, decision);
    int64_t chosen = usual;
    choice_offer(&choice, 0, "%" PRId64, usual);
    for (int64_t number = 1; number <= most && number <= MAX_FACTOR; number *= 2)
        if (number >= least && number != usual &&
            choice_offer(&choice, fabs(log2((double)number / fmax((double)usual, 0.5))), "%" PRId64, number))
            chosen = number;
    return chosen;
}
