/* frameless ROUNDS: spends its time in main > middle > qsort > compare. Build it with no frame
 * pointers. It makes the file "ready" once it runs. */
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned counter;

static int compare(const void *left, const void *right)
{
    for (int i = 0; i < 20000; i++)
        counter = counter + 1;
    return *(const int *)left - *(const int *)right;
}

__attribute__((noinline)) static void middle(void)
{
    int numbers[] = {4, 1, 3, 2};
    qsort(numbers, 4, sizeof *numbers, compare);
    counter = 0;
}

int main(int argc, char **argv)
{
    FILE *ready = fopen("ready", "w");
    if (argc != 2 || !ready || fclose(ready) != 0)
        return 1;
    for (long rounds = strtol(argv[1], NULL, 10); rounds > 0; rounds--)
        middle();
    return 0;
}
