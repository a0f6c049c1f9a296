// The envelopes of argmax, argmin and sort. Values of every dtype are compared as integer keys, in
// which both zeros are equal and NaN is the greatest.
#include "oracle/envelope/fold.h"

#include <stdlib.h>
#include <string.h>

static const int64_t NAN_KEY = INT64_MAX;

static int64_t key_of(double value) {
    double size = fabs(value);
    int64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return value < 0 ? -bits : bits;
}

static double value_of(int64_t key) {
    if (key == NAN_KEY)
        return HUGE_VAL;
    int64_t bits = key < 0 ? -key : key;
    double size;
    memcpy(&size, &bits, sizeof size);
    return key < 0 ? -size : size;
}

static Envelope reversed(Envelope keys) { return envelope_integers(~keys.max, ~keys.min); }

// The range of an element's keys. With `ascending` false the numbers are reversed, but not NaN.
static inline Envelope keys_of(DType dtype, const Envelope *x, bool ascending) {
    if (!dtype_is_float(dtype))
        return ascending ? *x : reversed(*x);
    if (envelope_is_nan(x))
        return envelope_integers(NAN_KEY, NAN_KEY);
    Envelope keys = envelope_integers(key_of(envelope_least(x)), key_of(envelope_greatest(x)));
    keys = ascending ? keys : reversed(keys);
    keys.max = x->flags & MAY_NAN ? NAN_KEY : keys.max;
    return keys;
}

Envelope sort_arg_extreme(DType dtype, bool maximum, const Envelope *row, int64_t count) {
    // The leader is the first element that is sure to reach the bar. Another can win only by
    // passing the bar, or by reaching it earlier in the row.
    int64_t bar = INT64_MIN;
    int64_t leader = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t least = keys_of(dtype, &row[i], maximum).min;
        if (least > bar) {
            bar = least;
            leader = i;
        }
    }
    Envelope result = envelope_integers(leader, leader);
    for (int64_t i = 0; i < count; i++) {
        int64_t most = keys_of(dtype, &row[i], maximum).max;
        if (i < result.min && most >= bar)
            result.min = i;
        else if (i > leader && most > bar)
            result.max = i;
    }
    return result;
}

void sort_scan_arg_extreme(DType dtype, bool maximum, const Envelope *row, int64_t count,
                           Envelope *result) {
    // As above, but the last of equals wins. The bar only rises, so both ends only move forward.
    int64_t bar = INT64_MIN;
    int64_t leader = 0;
    int64_t first = 0;
    int64_t last = 0;
    for (int64_t i = 0; i < count; i++) {
        Envelope keys = keys_of(dtype, &row[i], maximum);
        if (keys.min >= bar) {
            bar = keys.min;
            leader = i;
        }
        last = keys.max >= bar ? i : last;
        while (first < leader && keys_of(dtype, &row[first], maximum).max <= bar)
            first++;
        result[i] = envelope_integers(first, last);
    }
}

typedef struct {
    int64_t key;
    int64_t other_key; // the element's other end
    int64_t index;
} Entry;

static int compare_entries(const void *left, const void *right) {
    const Entry *a = left;
    const Entry *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

// Elements whose ranges overlap form a cluster, within which they may come in any order.
static void sort_indices(const Entry *entries, int64_t count, bool stable, Envelope *result) {
    for (int64_t start = 0, end = 0; start < count; start = end) {
        Entry reach = {.key = entries[start].other_key, .index = entries[start].index};
        Envelope indices = envelope_integers(reach.index, reach.index);
        for (end = start + 1; end < count; end++) {
            const Entry *entry = &entries[end];
            if (stable ? compare_entries(entry, &reach) > 0 : entry->key > reach.key)
                break;
            Entry top = {.key = entry->other_key, .index = entry->index};
            reach = compare_entries(&top, &reach) > 0 ? top : reach;
            Envelope index = envelope_integers(entry->index, entry->index);
            envelope_join(DTYPE_I64, &indices, &index);
        }
        for (int64_t i = start; i < end; i++)
            result[i] = indices;
    }
}

// The k-th value lies between the k-th of the lower ends and the k-th of the upper ends.
static void sort_values(DType dtype, const Envelope *row, Entry *entries, int64_t count,
                        bool descending, Envelope *result) {
    Envelope any = row[0];
    for (int64_t i = 0; i < count; i++) {
        envelope_join(dtype, &any, &row[i]);
        result[i].min = entries[i].key;
        entries[i].key = entries[i].other_key;
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < count; i++) {
        Envelope keys = envelope_integers(result[i].min, entries[i].key);
        keys = descending ? reversed(keys) : keys;
        if (!dtype_is_float(dtype)) {
            result[i] = keys;
        } else if (keys.min == NAN_KEY) {
            result[i] = envelope_of_flags(MAY_NAN);
        } else {
            result[i] = envelope_clip(&any, value_of(keys.min), value_of(keys.max));
            result[i].flags |= keys.max == NAN_KEY ? MAY_NAN : 0U;
        }
    }
}

void sort_envelopes(const Step *step, DType dtype, const Envelope *row, int64_t count,
                    Arena *scratch, Envelope *result) {
    Entry *entries = arena_alloc_raw(scratch, sizeof(Entry) * (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        Envelope keys = keys_of(dtype, &row[i], true);
        keys = step->sort.descending ? reversed(keys) : keys;
        entries[i] = (Entry){.key = keys.min, .other_key = keys.max, .index = i};
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    if (step->sort.indices)
        sort_indices(entries, count, step->sort.stable, result);
    else
        sort_values(dtype, row, entries, count, step->sort.descending, result);
}
