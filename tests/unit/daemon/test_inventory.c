#include <stdio.h>

#include "daemon/fleet/inventory.h"
#include "tests/unit/common/scratch.h"

#define FIRST_CARD "11111111-1111-1111-1111-111111111111"
#define SECOND_CARD "22222222-2222-2222-2222-222222222222"
#define THIRD_CARD "33333333-3333-3333-3333-333333333333"

enum { CARD_MEMORY = 1000 };

static DeviceInfo *add_card(Survey *survey, const char *uuid)
{
    DeviceInfo card = {.memory = CARD_MEMORY, .unit_count = 1, .units = {survey->cards.count}};
    snprintf(card.backend, sizeof card.backend, "%s", survey->backend);
    snprintf(card.uuid, sizeof card.uuid, "%s", uuid);
    LIST_PUSH(scratch_arena(), survey->cards, card);
    return &survey->cards.items[survey->cards.count - 1];
}

/* Two cards that CUDA lists. OpenCL lists a CPU, one of those, a third card twice, and two with no UUID. */
static Inventory match(const char *text)
{
    Survey surveys[] = {{.backend = "cuda"}, {.backend = "opencl"}};
    add_card(&surveys[0], "GPU-" FIRST_CARD);
    add_card(&surveys[0], "GPU-" SECOND_CARD);
    add_card(&surveys[1], "")->is_processor = true;
    const char *opencl_cards[] = {SECOND_CARD, THIRD_CARD, THIRD_CARD, "", ""};
    for (int i = 0; i < COUNT_OF(opencl_cards); i++)
        add_card(&surveys[1], opencl_cards[i]);
    Config config;
    assert_ok(config_load(scratch_arena(), scratch_write("c.yaml", text), &config));
    return inventory_match(scratch_arena(), &config, (Surveys){surveys, .count = COUNT_OF(surveys)});
}

/* Each GPU's name, and then its place in its driver's list or why it is missing. */
static void assert_gpus(const char *text, const char *expected)
{
    Inventory found = match(text);
    Text actual = {.arena = scratch_arena()};
    FOR_EACH (device, found)
        if (device->missing)
            text_format(&actual, "%s (%s) ", device->name, device->missing);
        else if (strcmp(device->info.backend, "cpu") != 0)
            text_format(&actual, "%s=%d ", device->name, device->info.units[0]);
    assert_string_equal(text_string(&actual), expected);
}

TEST(with_no_list_each_gpu_is_served_once)
{
    assert_string_equal(match("").items[0].name, "cpu:0");
    assert_gpus("", "cuda:0=0 cuda:1=1 opencl:0=2 opencl:1=4 opencl:2=5 ");
}

TEST(an_entry_with_no_cards_takes_all_of_any_type)
{
    assert_gpus("devices: opencl", "opencl:0=0 opencl:1=1 opencl:2=2 opencl:3=3 opencl:4=4 opencl:5=5 ");
}

TEST(a_missing_card_keeps_its_name)
{
    assert_gpus("devices: {backend: cuda, cards: [2, " SECOND_CARD ", " THIRD_CARD ", 1, 0]}",
                "cuda:0 (there is no card 2 (the driver lists 2, from 0); change `cards`) cuda:1=1 "
                "cuda:2 (no card has the UUID " THIRD_CARD " (the driver lists 2); change `cards`) "
                "cuda:3 (its card is cuda:1 already; change `cards`) cuda:4=0 ");
}

TEST(each_entry_sets_the_memory_of_its_own_cards)
{
    Inventory found = match("devices:\n"
                            "- {backend: cuda, cards: [0], memory: 950, preallocate: true}\n"
                            "- {backend: cuda, cards: [1]}\n"
                            "- {backend: opencl, cards: [2], memory: 1TB}\n");
    int64_t expected[] = {950, 900, CARD_MEMORY};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(found.items[i].info.memory, expected[i]);
        assert_int_equal(found.items[i].info.preallocate, i == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(with_no_list_each_gpu_is_served_once),
        SCRATCH_TEST(an_entry_with_no_cards_takes_all_of_any_type),
        SCRATCH_TEST(a_missing_card_keeps_its_name),
        SCRATCH_TEST(each_entry_sets_the_memory_of_its_own_cards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
