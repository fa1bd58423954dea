#include "daemon/compile/turns.h"

enum { BACKGROUND_CLASS = PRIORITY_COUNT, CLASS_COUNT };

typedef struct TurnAccount {
    const Client *client;
    TAILQ_HEAD(, Turn) waiting[CLASS_COUNT], running;
    double virtual_time; /* the time of the compiles that have ended, over its weight */
} TurnAccount;

static int class_of(const Turn *turn)
{
    return turn->claim.is_background ? BACKGROUND_CLASS : (int)turn->claim.priority;
}

static double cost_so_far(const Turn *turn, int64_t now)
{
    const Client *client = turn->claim.client;
    return (double)(now - turn->started_at) / (client ? client->tenant.share.weight : 1);
}

static double virtual_time(const TurnAccount *account, int64_t now)
{
    double time = account->virtual_time;
    const Turn *turn;
    TAILQ_FOREACH(turn, &account->running, link)
    time += cost_so_far(turn, now);
    return time;
}

static Turn *first_waiting(const TurnAccount *account)
{
    for (int i = 0; i < CLASS_COUNT; i++)
        if (!TAILQ_EMPTY(&account->waiting[i]))
            return TAILQ_FIRST(&account->waiting[i]);
    return NULL;
}

/* A search of every client costs little beside the start of a process. */
static TurnAccount *account_of(Turns *turns, const Client *client)
{
    FOR_EACH (account, turns->accounts)
        if ((*account)->client == client)
            return *account;
    TurnAccount *account = NEW(&turns->arena, TurnAccount);
    account->client = client;
    for (int i = 0; i < CLASS_COUNT; i++)
        TAILQ_INIT(&account->waiting[i]);
    TAILQ_INIT(&account->running);
    LIST_PUSH(&turns->arena, turns->accounts, account);
    return account;
}

static void enqueue(Turn *turn)
{
    const Client *client = turn->claim.client;
    if (client && turn->claim.priority < client->priority)
        turn->claim.priority = client->priority;
    TAILQ_INSERT_TAIL(&turn->account->waiting[class_of(turn)], turn, link);
}

void turns_confine(Turns *turns)
{
    FOR_EACH (each, turns->accounts) {
        TurnAccount *account = *each;
        for (Priority priority = 0; account->client && priority < account->client->priority; priority++)
            for (Turn *turn; (turn = TAILQ_FIRST(&account->waiting[priority]));) {
                TAILQ_REMOVE(&account->waiting[priority], turn, link);
                enqueue(turn);
            }
    }
}

void turns_join(Turns *turns, Turn *turn)
{
    TurnAccount *account = turn->account = account_of(turns, turn->claim.client);
    bool was_away = !first_waiting(account) && TAILQ_EMPTY(&account->running);
    if (was_away && account->virtual_time < turns->present)
        account->virtual_time = turns->present;
    enqueue(turn);
}

static bool is_being_served(const TurnAccount *account)
{
    const Turn *turn;
    TAILQ_FOREACH(turn, &account->running, link)
    if (!turn->claim.is_background)
        return true;
    return false;
}

static bool may_start(const Turns *turns, const Turn *turn)
{
    if (turn->claim.is_background)
        return turns->running < OPEN_COMPILE_SLOTS && !turns->is_running_background;
    return turns->running < (is_being_served(turn->account) ? OPEN_COMPILE_SLOTS : COMPILE_SLOTS);
}

static bool goes_before(const Turn *a, const Turn *b, int64_t now)
{
    if (class_of(a) != class_of(b))
        return class_of(a) < class_of(b);
    return virtual_time(a->account, now) < virtual_time(b->account, now);
}

static void start(Turns *turns, Turn *turn, int64_t now)
{
    TurnAccount *account = turn->account;
    /* A further slot goes to a client only because nobody else wants it, which says nothing of the present.
     */
    if (account->virtual_time > turns->present && TAILQ_EMPTY(&account->running))
        turns->present = account->virtual_time;
    TAILQ_REMOVE(&account->waiting[class_of(turn)], turn, link);
    TAILQ_INSERT_TAIL(&account->running, turn, link);
    turn->has_started = true;
    turn->started_at = now;
    turns->running++;
    turns->is_running_background |= turn->claim.is_background;
}

Turn *turns_next(Turns *turns, int64_t now)
{
    Turn *best = NULL;
    FOR_EACH (account, turns->accounts) {
        Turn *turn = first_waiting(*account);
        if (turn && may_start(turns, turn) && (!best || goes_before(turn, best, now)))
            best = turn;
    }
    if (best)
        start(turns, best, now);
    return best;
}

void turns_leave(Turns *turns, Turn *turn, int64_t now)
{
    TurnAccount *account = turn->account;
    if (!turn->has_started) {
        TAILQ_REMOVE(&account->waiting[class_of(turn)], turn, link);
        return;
    }
    TAILQ_REMOVE(&account->running, turn, link);
    account->virtual_time += cost_so_far(turn, now);
    turns->running--;
    turns->is_running_background &= !turn->claim.is_background;
}

void turns_free(Turns *turns)
{
    arena_free(&turns->arena);
}
