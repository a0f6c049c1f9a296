// What the processes of a group are doing, as /proc shows it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    double cpu_seconds; // with those of the children that have ended
    bool is_held_up;    // a thread waits for a processor, a disk or SIGCONT, or is running
} Activity;

Activity activity_of(pid_t group);
// Whether a process is blocked in reading a socket, and the group has no other socket, over which
// it might be relaying for a worker elsewhere.
bool activity_awaits_request(pid_t group);
