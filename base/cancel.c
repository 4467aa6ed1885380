#include "base/cancel.h"

static _Thread_local struct cancel_scope *innermost;

void cancel_begin(struct cancel_scope *scope, bool (*test)(void *context), void *context)
{
    *scope = (struct cancel_scope){test, context, false, innermost};
    innermost = scope;
}

bool cancel_end(struct cancel_scope *scope)
{
    innermost = scope->outer;
    return scope->is_cancelled;
}

bool cancel_is_requested(void)
{
    for (struct cancel_scope *scope = innermost; scope; scope = scope->outer)
        if (scope->is_cancelled || (scope->is_cancelled = scope->test(scope->context)))
            return true;
    return false;
}
