#include "cli/options.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/suggest.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    HELP_COLUMN = 28
};

int options_mistake(const struct command *command, const char *format, ...)
{
    struct error error = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    error_add_hint(&error, "see 'backtrail %s --help'", command->name);
    message_error(&error);
    return EXIT_USAGE;
}

static void print_option(char letter, const char *name, const char *value_name, const char *help)
{
    int width = letter ? printf("  -%c, ", letter) : printf("      ");
    width += printf("--%s%s%s", name, value_name ? " " : "", value_name ? value_name : "");
    if (width + 2 > HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", help);
}

static void print_help(const struct command *command, const struct option_group *groups)
{
    printf("usage: backtrail %s %s\n\n%s.\n", command->name, command->arguments, command->summary);
    for (const struct option_group *group = groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct option *option = group->options; option->name; option++)
            print_option(option->letter, option->name, option->value_name, option->help);
    }
    putchar('\n');
    print_option('h', "help", NULL, "show this help");
}

static bool parse_numbers(const char *text, void *target)
{
    struct number_list list;
    memcpy(&list, target, sizeof list);
    bool valid = text_parse_ranges(text, &list);
    memcpy(target, &list, sizeof list);
    return valid;
}

static void append_text(const char *text, void *target)
{
    VECTOR(const char *) texts;
    memcpy(&texts, target, sizeof texts);
    vector_push(&texts, text);
    memcpy(target, &texts, sizeof texts);
}

/* Returns NULL, or what the value should have been. */
static const char *store(enum option_type type, const char *value, void *target)
{
    switch (type) {
    case OPTION_FLAG:
        *(bool *)target = true;
        break;
    case OPTION_TEXT:
        *(const char **)target = value;
        break;
    case OPTION_TEXTS:
        append_text(value, target);
        break;
    case OPTION_NUMBER:
        return text_parse_number(value, target) ? NULL : "a number";
    case OPTION_NUMBERS:
        return parse_numbers(value, target) ? NULL : "numbers, such as 1,4-6";
    case OPTION_SIZE:
        return text_parse_size(value, target) ? NULL : "a size, such as 64M";
    case OPTION_DURATION:
    case OPTION_SECONDS:
    case OPTION_TICKS: {
        uint64_t bare_unit = type == OPTION_SECONDS ? 1000000000 : type == OPTION_TICKS;
        return text_parse_duration(value, bare_unit, target) ? NULL : "a duration, such as 1.5ms";
    }
    }
    return NULL;
}

struct parser {
    const struct command *command;
    const struct option_group *groups;
    char **rest; /* the words not yet read */
};

/* Finds an option by its letter, or else by `name`. Prints the mistake if there is none. */
static const struct option *find(const struct parser *parser, char letter, const char *name,
                                 void **target)
{
    struct suggestion nearest = {.typed = name};
    for (const struct option_group *group = parser->groups; group->title; group++)
        for (const struct option *option = group->options; option->name; option++) {
            if (letter ? option->letter == letter : strcmp(option->name, name) == 0) {
                *target = (char *)group->target + option->offset;
                return option;
            }
            suggest_consider(&nearest, option->name);
        }
    if (letter)
        options_mistake(parser->command, "unknown option -%c", letter);
    else if (nearest.best)
        options_mistake(parser->command, "unknown option --%s; did you mean --%s?", name,
                        nearest.best);
    else
        options_mistake(parser->command, "unknown option --%s", name);
    return NULL;
}

/* `value` is what was attached to the option, or NULL. */
static bool apply(struct parser *parser, const struct option *option, const char *value,
                  void *target)
{
    if (option->type == OPTION_FLAG && value)
        return !options_mistake(parser->command, "--%s takes no value", option->name);
    if (option->type != OPTION_FLAG && !value) {
        if (!*parser->rest)
            return !options_mistake(parser->command, "--%s needs a value: %s", option->name,
                                    option->value_name);
        value = *parser->rest++;
    }
    const char *wanted = store(option->type, value, target);
    return !wanted || !options_mistake(parser->command, "--%s takes %s, not '%s'", option->name,
                                       wanted, value);
}

static bool parse_long(struct parser *parser, const char *word)
{
    const char *equals = strchrnul(word, '=');
    char *name = xstrndup(word, (size_t)(equals - word));
    void *target = NULL;
    const struct option *option = find(parser, 0, name, &target);
    free(name);
    return option && apply(parser, option, *equals ? equals + 1 : NULL, target);
}

static bool parse_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        void *target = NULL;
        const struct option *option = find(parser, *letters, "", &target);
        if (!option)
            return false;
        if (option->type != OPTION_FLAG)
            return apply(parser, option, letters[1] ? letters + 1 : NULL, target);
        apply(parser, option, NULL, target);
    }
    return true;
}

bool options_parse(const struct command *command, int argc, char **argv,
                   const struct option_group *groups, int max_operands, struct operands *operands,
                   int *exit_code)
{
    struct parser parser = {command, groups, argv + 1};
    *operands = (struct operands){argv + 1, 0};
    *exit_code = EXIT_USAGE;
    bool options_ended = false;
    while (parser.rest < argv + argc && *parser.rest) {
        char *word = *parser.rest++;
        if (options_ended || word[0] != '-' || !word[1]) {
            if (operands->count == max_operands)
                return !options_mistake(command, "unexpected argument '%s'", word);
            operands->words[operands->count++] = word;
            options_ended |= max_operands == OPERANDS_COMMAND;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(command, groups);
            *exit_code = EXIT_DONE;
            return false;
        } else if (!(word[1] == '-' ? parse_long(&parser, word + 2)
                                    : parse_letters(&parser, word + 1))) {
            return false;
        }
    }
    operands->words[operands->count] = NULL;
    *exit_code = EXIT_DONE;
    return true;
}

bool option_is_among(const struct option *option, const char *names)
{
    char *word = xasprintf(" %s ", option->name);
    bool is_among = strstr(names, word);
    free(word);
    return is_among;
}

void options_copy(struct option *copy, const struct option *table, const char *names)
{
    for (; table->name; table++)
        if (option_is_among(table, names))
            *copy++ = *table;
}
