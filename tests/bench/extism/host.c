// host FILTER.wasm TRIGGER_JSON warm|fresh CALLS
// Prints the seconds that the calls took. Each must drop the trigger.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Extism's release for Python has the library and no header.
void *extism_compiled_plugin_new(const void *wasm, uint64_t size, void *imports, uint64_t count, bool wasi, char **error);
void *extism_plugin_new_from_compiled(const void *compiled, char **error);
int32_t extism_plugin_call(void *plugin, const char *function, const void *input, uint64_t size);
uint64_t extism_plugin_output_length(void *plugin);
const void *extism_plugin_output_data(void *plugin);
void extism_plugin_free(void *plugin);

static char wasm[4 << 20];
static char *error = "";

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "cannot %s. %s\n", what, error);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *instantiate(const void *compiled) {
    void *plugin = extism_plugin_new_from_compiled(compiled, &error);
    require(plugin, "instantiate the filter");
    return plugin;
}

static void check(void *plugin, const char *trigger, size_t size) {
    require(extism_plugin_call(plugin, "check", trigger, size) == 0, "call the filter");
    require(extism_plugin_output_length(plugin) == 10 && !memcmp(extism_plugin_output_data(plugin), "drop lunch", 10),
            "get the right verdict");
}

int main(int count, char **arguments) {
    require(count == 5, "do without four arguments");
    FILE *file = fopen(arguments[1], "rb");
    require(file, "read the filter");
    void *compiled = extism_compiled_plugin_new(wasm, fread(wasm, 1, sizeof wasm, file), NULL, 0, false, &error);
    require(compiled, "compile the filter");
    const char *trigger = arguments[2];
    size_t size = strlen(trigger);
    bool is_fresh = !strcmp(arguments[3], "fresh");
    void *plugin = instantiate(compiled);
    check(plugin, trigger, size);

    double began = now();
    for (int left = atoi(arguments[4]); left > 0; left--) {
        if (is_fresh) {
            extism_plugin_free(plugin);
            plugin = instantiate(compiled);
        }
        check(plugin, trigger, size);
    }
    printf("%f\n", now() - began);
}
