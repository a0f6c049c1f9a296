#include "exec/frameworks/worker/activity.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATH_CAPACITY = 64, LINE_CAPACITY = 1024 };
// Of a `stat` file, as proc(5) numbers them.
enum { STATE_FIELD = 3, USER_TIME_FIELD = 14, CHILDREN_SYSTEM_TIME_FIELD = 17 };

typedef void Visitor(const char *path, void *context);

static void visit_matches(const char *folder, const char *pattern, Visitor *visit, void *context) {
    char whole[PATH_CAPACITY];
    snprintf(whole, sizeof whole, "%s/%s", folder, pattern);
    glob_t matches;
    if (glob(whole, GLOB_NOSORT, NULL, &matches) != 0)
        return;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        visit(matches.gl_pathv[i], context);
    globfree(&matches);
}

static bool read_line(const char *folder, const char *name, char *line) {
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool ok = fgets(line, LINE_CAPACITY, file);
    fclose(file);
    return ok;
}

// The second field is the program's name in parentheses, which may hold spaces.
static const char *stat_field(const char *line, int number) {
    const char *at = strrchr(line, ')');
    for (int field = STATE_FIELD; at && field <= number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "?";
}

static bool is_member(const char *folder, pid_t group) {
    return getpgid((pid_t)strtol(folder + strlen("/proc/"), NULL, 10)) == group;
}

typedef struct {
    pid_t group;
    Activity activity;
} Census;

static void count_thread(const char *folder, void *context) {
    char line[LINE_CAPACITY];
    if (read_line(folder, "stat", line) && strchr("RDTt", *stat_field(line, STATE_FIELD)))
        ((Census *)context)->activity.is_held_up = true;
}

static void count_process(const char *folder, void *context) {
    Census *census = context;
    char line[LINE_CAPACITY];
    if (!is_member(folder, census->group) || !read_line(folder, "stat", line))
        return;
    for (int field = USER_TIME_FIELD; field <= CHILDREN_SYSTEM_TIME_FIELD; field++)
        census->activity.cpu_seconds +=
            strtod(stat_field(line, field), NULL) / (double)sysconf(_SC_CLK_TCK);
    visit_matches(folder, "task/*", count_thread, census);
}

Activity activity_of(pid_t group) {
    Census census = {group};
    visit_matches("/proc", "[0-9]*", count_process, &census);
    return census.activity;
}

typedef struct {
    pid_t group;
    ino_t socket; // the first that was seen
    bool has_other_socket, is_reading;
} Sockets;

static ino_t socket_at(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void note_descriptor(const char *path, void *context) {
    Sockets *sockets = context;
    ino_t socket = socket_at(path);
    sockets->socket = sockets->socket ? sockets->socket : socket;
    sockets->has_other_socket |= socket && socket != sockets->socket;
}

static void note_process(const char *folder, void *context) {
    Sockets *sockets = context;
    if (!is_member(folder, sockets->group))
        return;
    visit_matches(folder, "fd/*", note_descriptor, sockets);
    char line[LINE_CAPACITY], path[PATH_CAPACITY], *arguments = NULL;
    if (!read_line(folder, "syscall", line) || strtol(line, &arguments, 10) != SYS_read ||
        arguments == line)
        return;
    snprintf(path, sizeof path, "%s/fd/%ld", folder, strtol(arguments, NULL, 16));
    sockets->is_reading |= socket_at(path) != 0;
}

bool activity_awaits_request(pid_t group) {
    Sockets sockets = {group};
    visit_matches("/proc", "[0-9]*", note_process, &sockets);
    return sockets.is_reading && !sockets.has_other_socket;
}
