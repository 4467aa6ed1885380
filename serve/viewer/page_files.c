#include "serve/viewer/page_files.h"

#include "base/embed.h"
#include "base/memory.h"
#include "base/text.h"

EMBED(index_html, "serve/viewer/page/index.html")
EMBED(style_css, "serve/viewer/page/style.css")
EMBED(main_js, "serve/viewer/page/main.js")
EMBED(api_js, "serve/viewer/page/api.js")
EMBED(text_js, "serve/viewer/page/text.js")
EMBED(place_js, "serve/viewer/page/place.js")
EMBED(rows_js, "serve/viewer/page/rows.js")
EMBED(paint_js, "serve/viewer/page/paint.js")
EMBED(timeline_js, "serve/viewer/page/timeline.js")
EMBED(gestures_js, "serve/viewer/page/gestures.js")
EMBED(details_js, "serve/viewer/page/details.js")
EMBED(search_js, "serve/viewer/page/search.js")
EMBED(flames_js, "serve/viewer/page/flames.js")

struct cursor page_file(const char *name, const char **type)
{
    static const struct {
        const char *name;
        struct cursor (*bytes)(void);
    } files[] = {
        {"", index_html},
        {"style.css", style_css},
        {"main.js", main_js},
        {"api.js", api_js},
        {"text.js", text_js},
        {"place.js", place_js},
        {"rows.js", rows_js},
        {"paint.js", paint_js},
        {"timeline.js", timeline_js},
        {"gestures.js", gestures_js},
        {"details.js", details_js},
        {"search.js", search_js},
        {"flames.js", flames_js},
    };
    *type = text_ends_with(name, ".js")    ? "text/javascript; charset=utf-8"
            : text_ends_with(name, ".css") ? "text/css; charset=utf-8"
                                           : "text/html; charset=utf-8";
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(files[i].name, name) == 0)
            return files[i].bytes();
    return (struct cursor){0};
}
