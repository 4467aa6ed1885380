#include "reconstruct/go/hindsight.h"

#include "base/memory.h"
#include "reconstruct/go/groups.h"
#include "reconstruct/go/modules.h"
#include "reconstruct/go/queues.h"

enum {
    KEPT_GUESSES = 4,
    KEPT_RIVALS = 8,
    MAX_SUSPECTS = 16,
    LEAST_AGREED = 3, /* frames; with fewer, the queue is likelier to be wrong than a guess */
    /* In slices. A marked binary is expected to be exact, so a little is worth another pass. */
    MISORDER_WEIGHT = 20,
};

/* In place of a fingerprint, which is odd: the goroutine had not been seen before. */
enum {
    STRANGER = 2
};

struct guess {
    uint64_t thread, moment;
    uint64_t step;   /* of the process */
    uint64_t slices; /* that the goroutine had run by then */
    uint32_t chosen, rivals[KEPT_RIVALS];
    bool is_weak;
};

struct guesses {
    size_t count;
    struct guess ring[KEPT_GUESSES];
};

static const struct stack_node *node_of(const struct go_process *process, uint32_t stack)
{
    return stack_table_node(&process->scheduler->ledger->timeline->stacks, stack);
}

/* Stack numbers do not last from one pass to the next, but addresses do. */
static uint64_t fingerprint(const struct go_process *process, uint32_t stack)
{
    uint64_t hash = 1;
    for (; stack; stack = node_of(process, stack)->caller)
        hash = (hash ^ node_of(process, stack)->address) * 0x9e3779b97f4a7c15u;
    return hash | 1;
}

bool hindsight_apply(struct go_thread *thread, const struct flow_event *landing)
{
    struct scheduler *scheduler = thread->process->scheduler;
    const struct hindsight *hindsight = scheduler->ledger->options->hindsight;
    uint64_t right =
        hindsight && hindsight->corrections.count
            ? map_get(&hindsight->corrections, thread->flow->id, hindsight_moment(landing))
            : 0;
    if (right == STRANGER)
        return false;
    for (size_t i = 0; right && i < scheduler->fits.count; i++)
        if (fingerprint(thread->process, scheduler->fits.items[i]->stack) == right) {
            scheduler->fits.items[0] = scheduler->fits.items[i];
            scheduler->fits.count = 1;
            scheduler->fits.items[0]->guesses++;
        }
    return true;
}

void hindsight_note_guess(struct go_thread *thread, const struct flow_event *landing,
                          struct goroutine *goroutine, bool is_weak)
{
    const struct scheduler *scheduler = thread->process->scheduler;
    bool may_be_stranger = !thread->process->is_complete && goroutine->state == GOROUTINE_WAITING;
    if (!goroutine->group || (scheduler->fits.count < 2 && !may_be_stranger))
        return;
    if (!goroutine->guesses)
        goroutine->guesses = xcalloc(1, sizeof *goroutine->guesses);
    struct guess *guess = &goroutine->guesses->ring[goroutine->guesses->count++ % KEPT_GUESSES];
    *guess = (struct guess){thread->flow->id,
                            hindsight_moment(landing),
                            thread->process->steps,
                            goroutine->slices,
                            goroutine->group->stack,
                            {0},
                            is_weak};
    for (size_t i = 0; i < LESSER(scheduler->fits.count, KEPT_RIVALS); i++)
        guess->rivals[i] = scheduler->fits.items[i]->stack;
}

void hindsight_forget_guesses(struct goroutine *goroutine)
{
    if (goroutine->guesses)
        goroutine->guesses->count = 0;
}

/* Whether `rival` has the frames that `chosen` has above `wrong`, and then those of `rest`. */
static bool explains(const struct go_process *process, uint32_t chosen, uint32_t rival,
                     uint32_t wrong, struct evidence rest)
{
    for (; chosen != wrong; chosen = node_of(process, chosen)->caller) {
        if (!chosen || !rival ||
            node_of(process, chosen)->address != node_of(process, rival)->address)
            return false;
        rival = node_of(process, rival)->caller;
    }
    size_t agreed = 0;
    for (; rival && agreed < rest.count; rival = node_of(process, rival)->caller) {
        const struct stack_node *node = node_of(process, rival);
        const struct loaded_module *module = modules_of_function(process, node->function);
        if (!module || node->address + module->bias != rest.addresses[agreed++])
            return false;
    }
    return agreed > 0;
}

static bool includes(const struct go_process *process, uint32_t stack, uint32_t node)
{
    while (stack && stack != node)
        stack = node_of(process, stack)->caller;
    return stack;
}

static void overrule(const struct goroutine *goroutine, const struct guess *guess, uint64_t right)
{
    struct hindsight *hindsight = goroutine->process->scheduler->ledger->options->hindsight;
    map_set(&hindsight->corrections, guess->thread, guess->moment, right);
    hindsight->wrong_slices += 1 + goroutine->slices - guess->slices;
}

/* One wrong guess shows as two contradictions. The second must not overrule a right guess. */
static bool is_accounted_for(const struct go_process *process, const struct guess *guess,
                             uint32_t rival)
{
    const struct swap *swap = &process->last_swap;
    return guess->step <= swap->step && (rival == swap->stacks[0] || rival == swap->stacks[1]);
}

/* Several guesses can each explain a contradiction, so the weak ones are blamed first. */
enum blame {
    BLAME_WEAK_GUESS,
    BLAME_ANY_GUESS,
    BLAME_STRANGER, /* if no rival explains it; the evidence must surely be this goroutine's */
};

static bool correct(struct go_process *process, const struct goroutine *goroutine,
                    const struct evidence *evidence, enum blame blame)
{
    size_t agreed = evidence_compare(evidence, &goroutine->stack).frames;
    uint32_t wrong = goroutine->group->stack;
    for (size_t i = 0; wrong && i < agreed; i++)
        wrong = node_of(process, wrong)->caller;
    struct evidence rest = {.addresses = evidence->addresses + agreed,
                            .count = evidence->count - agreed};
    const struct guess *last_doubt = NULL;
    size_t count = wrong && goroutine->guesses ? goroutine->guesses->count : 0;
    for (size_t age = 1; age <= LESSER(count, KEPT_GUESSES); age++) {
        const struct guess *guess = &goroutine->guesses->ring[(count - age) % KEPT_GUESSES];
        if (blame == BLAME_WEAK_GUESS && !guess->is_weak)
            continue;
        for (size_t i = 0; i < KEPT_RIVALS && guess->rivals[i]; i++) {
            if (!is_accounted_for(process, guess, guess->rivals[i]) &&
                explains(process, guess->chosen, guess->rivals[i], wrong, rest)) {
                process->last_swap = (struct swap){guess->step, {guess->chosen, guess->rivals[i]}};
                overrule(goroutine, guess, fingerprint(process, guess->rivals[i]));
                return true;
            }
        }
        if (!last_doubt && includes(process, guess->chosen, wrong))
            last_doubt = guess;
    }
    if (!last_doubt || blame != BLAME_STRANGER)
        return false;
    overrule(goroutine, last_doubt, STRANGER);
    return true;
}

/* The same for the members of `fits`, which agree with the evidence furthest. */
static bool correct_suspect(struct go_process *process, const struct evidence *evidence,
                            enum blame blame)
{
    size_t tried = 0;
    VECTOR_EACH (group, &process->scheduler->fits) {
        const struct list *lists[] = {&(*group)->claimed, &(*group)->waiting};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            for (struct link *link = lists[i]->first; link && tried++ < MAX_SUSPECTS;
                 link = link->next)
                if (correct(process, group_member(link), evidence, blame))
                    return true;
    }
    return false;
}

void hindsight_learn(struct go_thread *thread, const struct evidence *evidence, enum fit fit)
{
    struct go_process *process = thread->process;
    if (!process->scheduler->ledger->options->hindsight)
        return;
    const struct token *held = queued_token(thread->held.first);
    const struct goroutine *taken = held && !held->is_wake ? held->goroutine : NULL;
    struct agreement agreement = {FIT_FULLY, 0};
    if (taken && taken->group)
        agreement = evidence_compare(evidence, &taken->stack);
    if (agreement.fit == FIT_NONE) {
        bool is_sure = agreement.frames >= LEAST_AGREED && !process->is_complete;
        /* Otherwise its token would head the queue for ever. */
        if (is_sure)
            queues_disown(thread);
        if (correct(process, taken, evidence, BLAME_WEAK_GUESS) ||
            correct(process, taken, evidence, is_sure ? BLAME_STRANGER : BLAME_ANY_GUESS))
            return;
    }
    if (fit == FIT_NONE && !correct_suspect(process, evidence, BLAME_WEAK_GUESS))
        correct_suspect(process, evidence, BLAME_ANY_GUESS);
}

void hindsight_hold_back(struct go_process *process, const struct claim *claim, uint64_t until)
{
    struct hindsight *hindsight = process->scheduler->ledger->options->hindsight;
    if (!hindsight || !process->is_complete ||
        map_get(&hindsight->delays, claim->thread, claim->moment) >= until)
        return;
    map_set(&hindsight->delays, claim->thread, claim->moment, until);
    hindsight->wrong_slices += MISORDER_WEIGHT;
}

uint64_t hindsight_delay(const struct go_thread *thread)
{
    const struct hindsight *hindsight = thread->process->scheduler->ledger->options->hindsight;
    return hindsight ? map_get(&hindsight->delays, thread->flow->id,
                               hindsight_moment(thread->flow->run->next))
                     : 0;
}
