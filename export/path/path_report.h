/* A critical path, for people and for scripts. */
#ifndef EXPORT_PATH_PATH_REPORT_H
#define EXPORT_PATH_PATH_REPORT_H

#include "export/page.h"
#include "query/path/critical_path.h"

/* One screen: the longest segments in order, and the totals by state and by place. */
void path_text_write(struct page *page, const struct critical_path *path);
/* Every segment. */
void path_json_write(struct page *page, const struct critical_path *path);

#endif
