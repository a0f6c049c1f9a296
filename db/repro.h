// A repro: one minimized, confirmed case with all that is known about it. It is plain text and
// numbers, so that it can cross a pipe, and be shown without running anything.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/error.h"

#include <jansson.h>
#include <stdint.h>

// Strings are never NULL, and "" where there is nothing to say.
typedef struct {
    const char *id;      // 16 hex digits: a hash of the target and the minimized graph
    const char *finding; // 16 hex digits: a hash of what groups repros into one fault
    const char *target;  // "torch:cpu"
    const char *verdict, *symptom, *cause;
    const char *pattern; // the ops that matter, with * for one that can be swapped
    const char *title;   // "addmm(beta=0): NaN, eager gives 9 (f32)"

    const char *graph;    // minimized, as graph text, with its settings
    const char *original; // the case as it was first met
    json_t *ops;          // the names of the minimized graph's ops, in order
    json_t *dtypes;       // the names of the dtypes in it
    int64_t elements;     // of its inputs
    bool ordinary;        // its inputs hold no extreme value
    bool from_band;       // the verdict rests on the framework's float64 run, not on an envelope
    int runs, failures;   // of its confirmation: it is flaky if they differ

    const char *summary;            // the explanation, in sentences
    const char *origin, *amplifier; // op names
    const char *mechanism, *nearer; // see oracle/explain.h
    const char *message;            // of an exception or a signal
    // The worst elements: objects with tensor, index, eager, fused, reference and envelope, as
    // text.
    json_t *worst;
    // Both results: for each output and each written input, an object with name, dtype, shape, and
    // `eager` and `fused` arrays of number text (the first 256 elements).
    json_t *results;
    // Of an audited model: objects with module, and error as eager's distance from float64 there.
    json_t *layers;
    json_t *trigger;    // how a campaign recognises the fault again; the database only keeps it
    const char *kernel; // the generated source

    const char *seed; // of the campaign, in decimal
    const char *versions, *device;
    const char *environment; // what the framework's own tool says of the machine
} Repro;

// The caller owns the result.
json_t *repro_to_json(const Repro *repro);
// The repro borrows from `json`. A missing field is an error.
bool repro_from_json(json_t *json, Repro *repro, Error *error);
