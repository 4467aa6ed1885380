#include "../triggers/places.h"

volatile long counter;

void shop::order(const char *name)
{
    check(*name == 'r');
}
