/* usage: crashing fault|abort
 * The main thread crashes while another makes calls for ever. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_int rounds;

static void count_round(void)
{
    rounds++;
}

static void *bystander(void *unused)
{
    for (;;)
        count_round();
    return unused;
}

static void culprit(char how)
{
    static int *volatile nowhere;
    if (how == 'a')
        abort();
    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference): this is the fault
}

int main(int count, char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, bystander, NULL);
    while (rounds < 100)
        continue;
    culprit(*arguments[count - 1]);
}
