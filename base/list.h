/* A doubly linked list of links that are embedded in their owners. Zeroed memory is empty. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stddef.h>

struct list {
    struct link *first, *last;
    size_t count;
};

struct link {
    struct link *previous, *next;
    struct list *list; /* NULL while it is in none */
};

static inline void *list_owner_at(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The `type` whose `member` is `link`; NULL if `link` is. */
#define LIST_OWNER(link, type, member) ((type *)list_owner_at(link, offsetof(type, member)))

/* Takes the link out of whatever list it is in. */
static inline void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    link->list = NULL;
}

/* Moves the link to just before `next`, or to the end if that is NULL. */
static inline void list_insert(struct list *list, struct link *link, struct link *next)
{
    list_remove(link);
    *link = (struct link){next ? next->previous : list->last, next, list};
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(next ? &next->previous : &list->last) = link;
    list->count++;
}

static inline void list_append(struct list *list, struct link *link)
{
    list_insert(list, link, NULL);
}

static inline void list_prepend(struct list *list, struct link *link)
{
    list_remove(link);
    list_insert(list, link, list->first);
}

#endif
