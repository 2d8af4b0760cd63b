#include "tests/drivers/fake_icd.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SETTINGS 96

static struct {
    char line[1024];
    const char *value;
    int device;
} settings[MAX_SETTINGS];
static size_t setting_count;

void settings_load(void)
{
    Dl_info self;
    char path[PATH_MAX];
    dladdr((void *)settings_load, &self);
    snprintf(path, sizeof path, "%s.conf", self.dli_fname);
    FILE *file = fopen(path, "r");
    if (!file)
        return;
    int device = WHOLE_PLATFORM;
    while (setting_count < MAX_SETTINGS &&
           fgets(settings[setting_count].line, sizeof settings->line, file)) {
        char *key = settings[setting_count].line, *equals = strchr(key, '=');
        if (!equals)
            continue;
        key[strcspn(key, "\n")] = '\0';
        *equals = '\0';
        device += strcmp(key, "device") == 0;
        settings[setting_count].value = equals + 1;
        settings[setting_count++].device = device;
    }
    fclose(file);
}

const char *setting(int device, const char *key)
{
    for (size_t i = 0; i < setting_count; i++)
        if (settings[i].device == device && strcmp(settings[i].line, key) == 0)
            return settings[i].value;
    return NULL;
}

unsigned long long setting_number(int device, const char *key, unsigned long long otherwise)
{
    const char *text = setting(device, key);
    return text ? strtoull(text, NULL, 0) : otherwise;
}

void record(const char *format, ...)
{
    const char *path = setting(WHOLE_PLATFORM, "log");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

bool misbehave(const char *key)
{
    const char *how = setting(WHOLE_PLATFORM, key), *words = setting(WHOLE_PLATFORM, "message");
    if (!how || strcmp(how, "fail") == 0)
        return how != NULL;
    record("%s %d", how, (int)getpid());
    fprintf(stderr, "%s\n", words ? words : "");
    if (setting(WHOLE_PLATFORM, "helper") && fork() == 0)
        for (;;)
            pause();
    signal(SIGSEGV, SIG_DFL); /* LLVM's handler returns, and expects the fault to repeat */
    if (strcmp(how, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(how, "exit") == 0)
        exit(1);
    if (strcmp(how, "abort") == 0)
        abort();
    for (;;)
        if (strcmp(how, "spin") != 0)
            pause();
}
