// .reeve/sdk/c/filter.h comes from the WIT. Strings have a length and no final zero. An export frees
// its arguments, and its results are freed for it.
#define _GNU_SOURCE
#include "filter.h"
#include <stdlib.h>
#include <string.h>

typedef exports_reeve_plugin_filtering_trigger_t trigger_t;
typedef exports_reeve_plugin_filtering_verdict_t verdict_t;
#define VERDICT(kind) EXPORTS_REEVE_PLUGIN_FILTERING_VERDICT_##kind

static const char *const WORDS[] = {"lunch", "coffee"};

static filter_string_t join(const void *start, size_t length, const char *end) {
    filter_string_t text = {malloc(length + strlen(end)), length + strlen(end)};
    memcpy(mempcpy(text.ptr, start, length), end, strlen(end));
    return text;
}

static verdict_t judge(const trigger_t *trigger) {
    const filter_string_t name = trigger->event.author.name, text = trigger->event.text;
    if (!trigger->event.author.human)
        return (verdict_t){VERDICT(DROP), {.drop = join(name.ptr, name.len, " is a bot")}};
    if (trigger->role == REEVE_PLUGIN_TYPES_ROLE_OWNER)
        return (verdict_t){VERDICT(ACCEPT), {.accept = join("", 0, "an owner wrote it")}};
    for (size_t i = 0; i < sizeof WORDS / sizeof *WORDS; i++)
        if (memmem(text.ptr, text.len, WORDS[i], strlen(WORDS[i])))
            return (verdict_t){VERDICT(DROP), {.drop = join("it is about ", 12, WORDS[i])}};
    return (verdict_t){VERDICT(PASS), {.pass = join("", 0, "it may be work")}};
}

void exports_reeve_plugin_filtering_check(trigger_t *trigger, verdict_t *verdict) {
    *verdict = judge(trigger);
    exports_reeve_plugin_filtering_trigger_free(trigger);
}

bool exports_reeve_plugin_setup_configure(filter_string_t *settings, exports_reeve_plugin_setup_problem_t *problem) {
    filter_string_free(settings);
    return true;
}
