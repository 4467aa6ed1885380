/* Every connection has a thread. Questions wait in one of two lanes, each with its own decoders, so
 * that a long search does not hold up the pictures. A question is given up when its connection
 * closes. */
#include "serve/viewer/viewer.h"

#include "base/cancel.h"
#include "base/fatal.h"
#include "base/library.h"
#include "base/memory.h"
#include "base/text.h"
#include "serve/loopback.h"
#include "serve/viewer/answers.h"
#include "serve/viewer/page_files.h"

#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <unistd.h>

// clang-format off
#define HTTP_FUNCTIONS(F) \
    F(MHD_start_daemon) F(MHD_stop_daemon) F(MHD_lookup_connection_value) \
    F(MHD_get_connection_info) F(MHD_create_response_from_buffer) F(MHD_create_response_from_fd) \
    F(MHD_add_response_header) F(MHD_queue_response) F(MHD_destroy_response)
// clang-format on

static struct {
    HTTP_FUNCTIONS(LIBRARY_POINTER)
} http;

enum {
    TOKEN_BYTES = 16,
    MAX_CONNECTIONS = 64,
    MAX_REQUEST = 64 * 1024,
    IDLE_SECONDS = 120,
    CHECKS_FOR_A_POLL = 32,
};

struct lane {
    pthread_mutex_t lock;
    struct store store;
};

struct viewer {
    struct MHD_Daemon *daemon;
    char *name, *token, *url, *launch_token, *launch_url;
    atomic_bool is_launched, is_ready, is_stopping;
    _Atomic uint64_t done, total;
    struct subject subject;
    struct lane pictures, searches;
    struct workers *picture_workers;
};

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     struct MHD_Response *response, const char *type)
{
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
         "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
    };
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        http.MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = http.MHD_queue_response(connection, status, response);
    http.MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *response_of(const void *bytes, size_t size)
{
    return http.MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status,
                                 const char *text)
{
    return send_response(connection, status, response_of(text, strlen(text)),
                         "text/plain; charset=utf-8");
}

static enum MHD_Result send_json(struct MHD_Connection *connection, struct json *json)
{
    json_end_object(json);
    struct buffer *body = json->out;
    return send_response(
        connection, MHD_HTTP_OK,
        http.MHD_create_response_from_buffer(body->size, body->bytes, MHD_RESPMEM_MUST_FREE),
        "application/json");
}

static enum MHD_Result send_status(struct viewer *viewer, struct MHD_Connection *connection)
{
    struct json json = {.out = &(struct buffer){0}};
    json_begin_object(&json, NULL);
    json_string(&json, "name", viewer->name);
    json_bool(&json, "ready", viewer->is_ready);
    json_number(&json, "done", viewer->done);
    json_number(&json, "total", viewer->total);
    return send_json(connection, &json);
}

struct caller {
    struct viewer *viewer;
    int socket;
    unsigned checks;
};

static bool has_left(void *context)
{
    struct caller *caller = context;
    return caller->viewer->is_stopping ||
           (caller->checks++ % CHECKS_FOR_A_POLL == 0 &&
            poll(&(struct pollfd){caller->socket, .events = POLLRDHUP}, 1, 0) > 0);
}

static const char *find_argument(const struct question *question, const char *name)
{
    return http.MHD_lookup_connection_value(question->request, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result ask(struct viewer *viewer, struct MHD_Connection *connection,
                           answer *answer_of, struct lane *lane)
{
    struct question question = {&viewer->subject, &lane->store, find_argument, connection,
                                .file = -1};
    struct caller caller = {viewer, .socket = http.MHD_get_connection_info(
                                                      connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                                                  ->connect_fd};
    question.json.out = &question.body;
    json_begin_object(&question.json, NULL);
    struct cancel_scope scope;
    pthread_mutex_lock(&lane->lock);
    cancel_begin(&scope, has_left, &caller);
    bool is_answered = !cancel_is_requested() && answer_of(&question);
    bool is_cancelled = cancel_end(&scope);
    pthread_mutex_unlock(&lane->lock);
    if (is_answered && !is_cancelled && question.file < 0)
        return send_json(connection, &question.json);
    buffer_free(&question.body);
    if (is_answered && !is_cancelled)
        return send_response(connection, MHD_HTTP_OK,
                             http.MHD_create_response_from_fd(
                                 (size_t)lseek(question.file, 0, SEEK_END), question.file),
                             "application/octet-stream");
    if (question.file >= 0)
        close(question.file);
    if (is_cancelled)
        return MHD_NO;
    char *text = xasprintf("%s%s%s", question.error.message, *question.error.hint ? "\n" : "",
                           question.error.hint);
    enum MHD_Result result = send_text(connection, MHD_HTTP_BAD_REQUEST, text);
    free(text);
    return result;
}

static enum MHD_Result route(struct viewer *viewer, struct MHD_Connection *connection,
                             const char *path)
{
    static const struct {
        const char *path;
        answer *answer;
        bool is_quick;
    } routes[] = {
        {"recording", answer_recording, false},
        {"picture", answer_picture, true},
        {"call", answer_call, true},
        {"source", answer_source, true},
        {"wait", answer_wait, true},
        {"path", answer_path, false},
        {"functions", answer_functions, true},
        {"spread", answer_spread, false},
        {"example", answer_example, false},
        {"flames", answer_flames, false},
        {"export", answer_export, false},
    };
    const char *type;
    struct cursor file = page_file(path, &type);
    if (file.left)
        return send_response(connection, MHD_HTTP_OK, response_of(file.at, file.left), type);
    if (strcmp(path, "status") == 0)
        return send_status(viewer, connection);
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(path, routes[i].path) == 0)
            return viewer->is_ready
                       ? ask(viewer, connection, routes[i].answer,
                             routes[i].is_quick ? &viewer->pictures : &viewer->searches)
                       : send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                                   "the recording is still being read");
    return send_text(connection, MHD_HTTP_NOT_FOUND, "there is no such page");
}

/* Another site's name can be made to lead here. The port is free, as a tunnel may change it. */
static bool is_loopback_name(const char *host)
{
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < COUNT_OF(names); i++) {
        const char *port = text_starts_with(host, names[i]) ? host + strlen(names[i]) : NULL;
        if (port && (!*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")])))
            return true;
    }
    return false;
}

/* What follows "/TOKEN/" in a path, or NULL. It takes as long wherever the token differs. */
static const char *after_token(const char *path, const char *token)
{
    size_t length = strlen(token);
    if (strlen(path) < length + 2 || path[length + 1] != '/')
        return NULL;
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= (uint8_t)(path[i + 1] ^ token[i]);
    return difference ? NULL : path + length + 2;
}

static enum MHD_Result
handle(void *context, struct MHD_Connection *connection, const char *path, const char *method,
       const char *version, const char *upload,
       size_t *upload_size, // NOLINT(readability-non-const-parameter): the library's type
       void **state)
{
    struct viewer *viewer = context;
    (void)version, (void)upload, (void)upload_size;
    if (!is_loopback_name(http.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
        return send_text(connection, MHD_HTTP_FORBIDDEN,
                         "open this page at 127.0.0.1 or localhost");
    if (after_token(path, viewer->launch_token) && !atomic_exchange(&viewer->is_launched, true)) {
        struct MHD_Response *response = response_of("", 0);
        http.MHD_add_response_header(response, "Location", viewer->url);
        return send_response(connection, MHD_HTTP_SEE_OTHER, response, "text/plain");
    }
    path = after_token(path, viewer->token);
    if (!path)
        return send_text(connection, MHD_HTTP_FORBIDDEN,
                         "open the whole address that 'backtrail view' printed");
    if (strcmp(method, "GET") != 0)
        return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET is served");
    /* An answer at the first call, which has only the headers, would close the connection. */
    if (!*state) {
        *state = viewer;
        return MHD_YES;
    }
    return route(viewer, connection, path);
}

static char *new_token(void)
{
    uint8_t bytes[TOKEN_BYTES];
    struct buffer text = {0};
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        BUG("the kernel gives no random bytes");
    for (size_t i = 0; i < sizeof bytes; i++)
        buffer_printf(&text, "%02x", bytes[i]);
    return buffer_string(&text);
}

struct viewer *viewer_start(const char *name, uint16_t port, struct error *error)
{
    int listener = library_load("libmicrohttpd.so.12", HTTP_FUNCTIONS(LIBRARY_NAME), &http, error)
                       ? loopback_listen(&port, error)
                       : -1;
    if (listener < 0)
        return NULL;
    struct viewer *viewer = xcalloc(1, sizeof *viewer);
    viewer->name = xstrdup(name);
    viewer->url = xasprintf("http://127.0.0.1:%u/%s/", port, viewer->token = new_token());
    viewer->launch_url =
        xasprintf("http://127.0.0.1:%u/%s/", port, viewer->launch_token = new_token());
    pthread_mutex_init(&viewer->pictures.lock, NULL);
    pthread_mutex_init(&viewer->searches.lock, NULL);
    viewer->daemon = http.MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, handle, viewer,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (viewer->daemon)
        return viewer;
    error_format(error, "cannot start the web server");
    viewer_stop(viewer);
    return NULL;
}

void viewer_stop(struct viewer *viewer)
{
    viewer->is_stopping = true;
    if (viewer->daemon)
        http.MHD_stop_daemon(viewer->daemon);
    spans_free(viewer->pictures.store.spans);
    workers_free(viewer->picture_workers);
    outline_free(&viewer->subject.outline);
    query_close(&viewer->subject.whole);
    char *const texts[] = {viewer->name, viewer->token, viewer->url, viewer->launch_token,
                           viewer->launch_url};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    free(viewer);
}

const char *viewer_url(const struct viewer *viewer)
{
    return viewer->url;
}

const char *viewer_launch_url(const struct viewer *viewer)
{
    return viewer->launch_url;
}

void viewer_show_progress(void *context, uint64_t done, uint64_t total)
{
    struct viewer *viewer = context;
    viewer->done = done;
    viewer->total = total;
}

bool viewer_show(struct viewer *viewer, const struct store *store, bool shows_runtime,
                 struct error *error)
{
    enum {
        MAX_PICTURE_WORKERS = 8
    };
    viewer->subject.timeline = store->timeline;
    if (!query_open(&viewer->subject.whole, store, &(struct view){.shows_runtime = shows_runtime},
                    error))
        return false;
    outline_make(&viewer->subject.outline, store);
    viewer->pictures.store = viewer->searches.store = *store;
    viewer->picture_workers =
        workers_new(LESSER(workers_count(store->timeline->workers), MAX_PICTURE_WORKERS));
    if (store->spans)
        viewer->pictures.store.spans = spans_new(&store->spans->options, viewer->picture_workers,
                                                 &store->spans->list, NULL, error);
    viewer->is_ready = true;
    return true;
}
