#ifndef RECONSTRUCT_ID_LIST_H
#define RECONSTRUCT_ID_LIST_H

#include "reconstruct/view.h"

static inline bool id_list_selects(const struct id_list *list, uint64_t id)
{
    VECTOR_EACH (listed, &list->ids)
        if (*listed == id)
            return true;
    return !list->ids.count;
}

#endif
