/* The C side of cgocalls. */
#ifndef NATIVE_H
#define NATIVE_H

/* Of the numbers below `count`. */
int sum_of_squares(int count);
/* Sleeps for a millisecond. */
void nap(void);
/* Calls askGo `rounds` times, each with the last result, and returns the final one. */
int call_back(int rounds);
/* The same, on a thread that Go did not start. */
int call_back_from_thread(int rounds);

#endif
