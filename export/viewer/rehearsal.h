/* Counts the slices that a drawing would have. */
#ifndef EXPORT_VIEWER_REHEARSAL_H
#define EXPORT_VIEWER_REHEARSAL_H

#include "query/budget.h"

slice_counter rehearsal_count_slices;

#endif
