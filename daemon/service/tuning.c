#include "daemon/service/tuning.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/service/cargo.h"
#include "daemon/tuning/answer.h"

enum { FEWEST_REPEATS = 3, MOST_REPEATS = 255, POISON = 0xff /* a NaN in every float type */ };

/* A brief run is repeated for about this long in each turn, and its median taken. */
#define TURN_TIME (10 * MILLISECOND)
/* Those who use the records must plan again after each save, so a tuning saves only this often before its
 * end. */
#define SAVE_PERIOD (300 * SECOND)

static Arena *arena_of(const Tuning *tuning)
{
    return rpc_call_arena(tuning->execution.call);
}

static PlanCache *plans_of(const Tuning *tuning)
{
    return &tuning->execution.daemon->plans;
}

/* ---- Ending ---- */

static void save(Tuning *tuning, void (*done)(void *owner, Status failure, int count))
{
    Book *book = &tuning->execution.daemon->book;
    RecordShelf *shelf = book_shelf_of(book, tuning->execution.invocation.caller->client);
    book_change(book, (BookChange){shelf, tuning->won, .done = done, .owner = tuning});
    tuning->saved_at = clock_now();
}

static void on_saved(void *owner, Status failure, int count)
{
    (void)count;
    Tuning *tuning = owner;
    failure = status_context(failure, "saving the winners");
    if (tuning->failure) {
        log_failure(failure);
        failure = tuning->failure;
    }
    if (failure)
        execution_fail(&tuning->execution, failure);
    else
        tuning->on_over(tuning);
}

/* Every way out comes through here, so whatever has been won is kept. */
static void finish(Tuning *tuning, const char *outcome, Status failure)
{
    tuning->step = STEP_SAVE;
    tuning->outcome = tuning->outcome ? tuning->outcome : outcome;
    tuning->failure = failure;
    alarm_free(tuning->alarm);
    contender_clear(&tuning->contenders[HOLDER], plans_of(tuning));
    contender_clear(&tuning->contenders[CHALLENGER], plans_of(tuning));
    if (tuning->won.count == 0) {
        on_saved(tuning, OK, 0);
        return;
    }
    rpc_call_set_owner(tuning->execution.call, tuning, NULL);
    save(tuning, on_saved);
}

void tuning_stop(Tuning *tuning, const char *outcome)
{
    if (tuning->outcome)
        return;
    tuning->outcome = outcome;
    execution_interrupt(&tuning->execution, rpc_cancelled());
}

static void on_budget_spent(void *tuning)
{
    tuning_stop(tuning, "out_of_time");
}

/* ---- Answers ---- */

static char *in_region(const Tuning *tuning, int64_t offset)
{
    return (char *)tuning->execution.region->memory.data + offset;
}

/* In the region, where it counts against the client. */
static Status keep_reference(Tuning *tuning)
{
    Execution *execution = &tuning->execution;
    for (int i = 0; i < execution_program(execution)->output_count; i++) {
        Tensor tensor = execution_output(execution, i);
        CheckedOutput output = {tensor_bytes(&tensor), (char *)tensor.data - in_region(tuning, 0), 0};
        TRY(cargo_extend(execution, output.bytes, &output.reference));
        memcpy(in_region(tuning, output.reference), in_region(tuning, output.offset), (size_t)output.bytes);
        LIST_PUSH(arena_of(tuning), tuning->outputs, output);
    }
    return OK;
}

/* Or an element that a challenger left unwritten would still be right. */
static void poison_outputs(const Tuning *tuning)
{
    FOR_EACH (output, tuning->outputs)
        memset(in_region(tuning, output->offset), POISON, (size_t)output->bytes);
}

static bool is_answer_right(const Tuning *tuning)
{
    for (int i = 0; i < tuning->outputs.count; i++) {
        Tensor output = execution_output(&tuning->execution, i);
        if (!answer_agrees(&output, in_region(tuning, tuning->outputs.items[i].reference)))
            return false;
    }
    return true;
}

/* ---- Steps. Each ends in the next run or in `finish`, after which the tuning may be gone. ---- */

static Side side_of(const Tuning *tuning)
{
    return tuning->step == STEP_DUEL    ? duel_whose_turn(&tuning->duel)
           : tuning->step == STEP_CHECK ? CHALLENGER
                                        : HOLDER;
}

static int count_repeats(const Tuning *tuning)
{
    int64_t repeats = TURN_TIME / (tuning->run_time + 1);
    if (tuning->step == STEP_CHECK)
        return 0;
    if (tuning->step == STEP_DUEL && repeats == 0)
        return 1;
    return repeats < FEWEST_REPEATS ? FEWEST_REPEATS : repeats < MOST_REPEATS ? (int)repeats : MOST_REPEATS;
}

static void run(Tuning *tuning, TuningStep step)
{
    tuning->step = step;
    const Contender *contender = &tuning->contenders[side_of(tuning)];
    CompileTask task = tuning->execution.query.task;
    task.request.tuned = contender->records;
    task.request.tuned_key = contender->key;
    tuning->execution.profile = step != STEP_CHECK;
    execution_run_task(&tuning->execution, task, count_repeats(tuning));
}

static void challenge(Tuning *tuning)
{
    Contender *holder = &tuning->contenders[HOLDER], *challenger = &tuning->contenders[CHALLENGER];
    contender_clear(challenger, plans_of(tuning));
    if (!search_next(&tuning->search, holder->plan->program->survey, holder->best_times, &tuning->move)) {
        finish(tuning, "finished", OK);
        return;
    }
    TunedRecord record = contender_record_after(arena_of(tuning), holder, &tuning->move, tuning->target,
                                                call_key(&tuning->execution.invocation.call));
    contender_challenge(challenger, holder, &record);
    poison_outputs(tuning);
    run(tuning, STEP_CHECK);
}

static void after_answer(Tuning *tuning, const WorkerReply *reply)
{
    Execution *execution = &tuning->execution;
    const CompileRequest *request = &execution->query.task.request;
    execution->invocation.placement.soft = false;
    tuning->device = execution->run.job.device;
    tuning->device_name = arena_format(arena_of(tuning), "%s", execution_device(execution));
    tuning->target = tuned_target_name(arena_of(tuning), &request->target);
    tuning->run_time = reply->held_time;
    contender_start(&tuning->contenders[HOLDER],
                    tuned_for_target(arena_of(tuning), request->tuned, tuning->target));
    Status failure = keep_reference(tuning);
    if (failure)
        finish(tuning, "failed", failure);
    else
        run(tuning, STEP_PROFILE);
}

static void after_check(Tuning *tuning)
{
    const Move *move = &tuning->move;
    if (!is_answer_right(tuning)) {
        log_warning("tuning %s: %s %s changes the answer, and is refused", move->subject.shape,
                    move->pick.decision, move->pick.value);
        tuning->wrong++;
    } else if (contenders_compare(&tuning->contenders[HOLDER], &tuning->contenders[CHALLENGER])) {
        tuning->duel = (Duel){0};
        run(tuning, STEP_DUEL);
        return;
    }
    tuning->judged++;
    challenge(tuning);
}

static void crown_challenger(Tuning *tuning)
{
    Contender loser = tuning->contenders[HOLDER], winner = tuning->contenders[CHALLENGER];
    tuning->contenders[HOLDER] = winner;
    tuning->contenders[CHALLENGER] = loser;
    Win win = {tuning->move, duel_best(&tuning->duel, HOLDER), duel_best(&tuning->duel, CHALLENGER)};
    LIST_PUSH(arena_of(tuning), tuning->wins, win);

    TunedRecord *record = &winner.records.items[0];
    record->speedup *= win.after ? (double)win.before / (double)win.after : 1;
    const TunedRecord *earlier = tuned_find(tuning->won, record->subject);
    if (earlier)
        tuning->won.items[earlier - tuning->won.items] = *record;
    else
        LIST_PUSH(arena_of(tuning), tuning->won, *record);
    if (clock_now() - tuning->saved_at > SAVE_PERIOD)
        save(tuning, NULL);
}

static void after_lap(Tuning *tuning, Lap lap)
{
    DuelState verdict = duel_note(&tuning->duel, lap);
    if (verdict == DUEL_OPEN) {
        run(tuning, STEP_DUEL);
        return;
    }
    if (verdict == DUEL_WON)
        crown_challenger(tuning);
    tuning->judged++;
    challenge(tuning);
}

static Status check_may_go_on(const Tuning *tuning)
{
    const Execution *execution = &tuning->execution;
    if (execution->earlier_parts.count > 0)
        return status_error(STATUS_UNIMPLEMENTED,
                            "%s runs in several parts, as its sizes or its control flow depend on data, so "
                            "it cannot be tuned",
                            execution->invocation.function->signature.name);
    if (tuning->step != STEP_ANSWER &&
        (execution->run.job.device != tuning->device || execution->invocation.placement.has_moved))
        return status_error(STATUS_UNAVAILABLE, "%s went out of service; what was won on it is kept",
                            tuning->device_name);
    return OK;
}

/* A drain or a shutdown waits for the work that was accepted, and should not wait for a whole budget. */
static bool is_in_the_way(const Execution *execution)
{
    const Daemon *daemon = execution->daemon;
    return daemon->stopping || station_is_draining(daemon->fleet.stations[execution->run.job.device]);
}

static void on_ran(Execution *execution, const WorkerReply *reply)
{
    Tuning *tuning = (Tuning *)execution;
    Status failure = check_may_go_on(tuning);
    if (failure || tuning->outcome || is_in_the_way(execution)) {
        finish(tuning, "stopped", failure);
        return;
    }
    execution->invocation.placement.has_moved = false;
    Contender *contender = &tuning->contenders[side_of(tuning)];
    contender_hold_plan(contender, plans_of(tuning), execution->query.plan);
    switch (tuning->step) {
    case STEP_ANSWER: after_answer(tuning, reply); break;
    case STEP_CHECK: after_check(tuning); break;
    case STEP_DUEL: after_lap(tuning, contender_note_times(contender, reply->launch_times.items)); break;
    default:
        tuning->run_time = contender_note_times(contender, reply->launch_times.items).whole;
        challenge(tuning);
    }
}

/* A challenger that does not compile, or is over a limit, has only lost. */
static void on_failed(Execution *execution, Status failure)
{
    Tuning *tuning = (Tuning *)execution;
    Status unawaited = execution_check_awaited(execution);
    bool is_challengers = side_of(tuning) == CHALLENGER && status_code(failure) != STATUS_UNAVAILABLE;
    if (unawaited || !(tuning->outcome || is_challengers)) {
        status_free(unawaited);
        finish(tuning, "failed", failure);
        return;
    }
    status_free(failure);
    if (tuning->outcome) {
        finish(tuning, NULL, OK);
        return;
    }
    tuning->judged++;
    tuning->failed++;
    challenge(tuning);
}

void tuning_start(Tuning *tuning)
{
    Execution *execution = &tuning->execution;
    execution->on_ran = on_ran;
    execution->on_failed = on_failed;
    execution->surveys = true;
    execution->invocation.placement.priority = PRIORITY_LOW;
    tuning->saved_at = execution->arrived_at = clock_now();
    tuning->search.arena = arena_of(tuning);
    tuning->alarm = alarm_create(&execution->daemon->loop, on_budget_spent, tuning);
    alarm_set(tuning->alarm, tuning->budget);
    execution_start_invoked(execution);
}
