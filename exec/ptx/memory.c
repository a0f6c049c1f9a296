// Loads, stores, atomics and asynchronous copies. Every byte is checked against its region.
#include "exec/ptx/arithmetic.h"
#include "exec/ptx/races.h"
#include "exec/ptx/taint.h"

#include <inttypes.h>

enum { MAX_PENDING_COPIES = 1 << 16 };

// The region that starts last at or before the address, or NULL.
static Region *region_before(const PtxMachine *machine, uint64_t address) {
    int low = 0, high = machine->region_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (machine->regions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &machine->regions[low - 1] : NULL;
}

static bool holds(const Region *region, uint64_t address, uint32_t size) {
    return region && size <= region->size && address - region->address <= region->size - size;
}

static bool fail_out_of_bounds(PtxMachine *machine, const Access *access, uint64_t address,
                               const char *verb) {
    static const char *const KINDS[] = {[SPACE_GLOBAL] = "a tensor",
                                        [SPACE_SHARED] = "a shared array",
                                        [SPACE_LOCAL] = "a local array"};
    const Region *near = region_before(machine, address),
                 *end = machine->regions + machine->region_count;
    const Region *next = near ? near + 1 : machine->regions;
    if (next < end && (!near || next->address - address < address - near->address - near->size))
        near = holds(near, address, 1) ? near : next;
    if (!near)
        return ptx_fail(machine, PTX_OUT_OF_BOUNDS, access->instruction, "a %s is out of bounds",
                        verb);
    return ptx_fail(
        machine, PTX_OUT_OF_BOUNDS, access->instruction,
        "a %s is out of bounds: %u bytes at offset %" PRId64 " of %s of %" PRIu64 " bytes", verb,
        access->size, (int64_t)(address - near->address), KINDS[near->space], near->size);
}

// Most loads are from tensors that are wholly defined, and need not look at marks one by one.
static void scan_marks(Region *region) {
    region->was_scanned = true;
    uint8_t any = 0;
    for (uint64_t i = 0; region->marks && i < region->size; i++)
        any |= region->marks[i];
    region->marks = any ? region->marks : NULL;
}

static Region *find_region(PtxMachine *machine, const Instruction *instruction, uint64_t address,
                           uint32_t size) {
    Region **last = &machine->last_regions[instruction_index(machine, instruction)];
    if (holds(*last, address, size))
        return *last;
    // Where each block has tensors of its own, all instructions move on by as many regions.
    ptrdiff_t guess = *last ? *last - machine->regions + machine->last_move : -1;
    Region *region = guess >= 0 && guess < machine->region_count ? &machine->regions[guess] : NULL;
    if (!holds(region, address, size))
        region = region_before(machine, address);
    if (!holds(region, address, size))
        return NULL;
    machine->last_move = *last ? region - *last : 0;
    if (!region->is_writable && !region->was_scanned)
        scan_marks(region);
    return *last = region;
}

// Gives `access` its region and offset. Each thread has its own copy of a local variable.
static bool locate(PtxMachine *machine, Access *access, uint64_t address, Space space,
                   bool writes) {
    const char *verb = writes ? "store" : "load";
    // Shared addresses have 32 bits, and may wrap on the way.
    address = space == SPACE_SHARED ? (uint32_t)address : address;
    const Region *region = find_region(machine, access->instruction, address, access->size);
    // An atomic on 16 bits is compiled as one on the word around them, which keeps the rest as it
    // is.
    if (!region && access->size == 4 && address % 4 == 0 &&
        (access->instruction->flags & FLAG_STRONG) && access->instruction->opcode != OP_ST &&
        access->instruction->vector == 1 &&
        (region = find_region(machine, access->instruction, address, 2)))
        access->size = 2;
    if (!region || (space != SPACE_GENERIC && space != region->space))
        return fail_out_of_bounds(machine, access, address, verb);
    if (address & (access->size - 1))
        return ptx_fail(machine, PTX_OUT_OF_BOUNDS, access->instruction,
                        "a %s of %u bytes is misaligned", verb, access->size);
    if (writes && !region->is_writable && address < PTX_FIRST_ADDRESS)
        return ptx_fail(machine, PTX_UNCHECKED, access->instruction,
                        "the emulator lacks stores to a module's variables");
    if (writes && !region->is_writable)
        return ptx_fail(
            machine, PTX_OUT_OF_BOUNDS, access->instruction,
            "a store is out of bounds: it lands in a tensor that is not this kernel's to write");
    access->region = region;
    access->offset = address - region->address;
    if (region->space == SPACE_LOCAL)
        access->offset += ((uint64_t)access->warp->index * WARP_SIZE + access->lane) * region->size;
    return true;
}

static uint64_t address_in(const Warp *warp, const Instruction *instruction, int index,
                           uint32_t lane) {
    return register_get(warp, instruction_sources(instruction)[index], lane) +
           (uint64_t)instruction->offsets[index];
}

// Set if it is undefined where, or whether, the lane accesses.
static uint8_t address_mark(const Warp *warp, const Instruction *instruction, int index,
                            uint32_t lane) {
    if (!warp->has_taint)
        return 0;
    return taint_join(ptx_control_taint(warp, instruction, lane),
                      taint_get(warp, instruction_sources(instruction)[index], lane))
        .mark;
}

// These copy with a size that the compiler knows, where a call of memcpy would cost more than all
// the rest.
static uint64_t read_word(const uint8_t *bytes, uint32_t size) {
    uint64_t value = 0;
    if (size == 4)
        memcpy(&value, bytes, 4);
    else if (size == 8)
        memcpy(&value, bytes, 8);
    else if (size == 2)
        memcpy(&value, bytes, 2);
    else
        value = *bytes;
    return value;
}

static void write_word(uint8_t *bytes, uint32_t size, uint64_t value) {
    if (size == 4)
        memcpy(bytes, &value, 4);
    else if (size == 8)
        memcpy(bytes, &value, 8);
    else if (size == 2)
        memcpy(bytes, &value, 2);
    else
        *bytes = (uint8_t)value;
}

// Reads up to 8 bytes. `mark`, if set, makes all of them undefined.
static uint64_t read_element(PtxMachine *machine, const Access *access, uint8_t mark,
                             Taint *taint) {
    const Region *region = access->region;
    uint8_t raced = region->histories ? ptx_note_read(machine, access) : 0;
    mark = mark ? mark : raced;
    *taint = (Taint){mark ? UINT64_MAX : 0, mark};
    if (!mark && region->marks && read_word(region->marks + access->offset, access->size)) {
        *taint = ptx_taint_of_marks(region->marks + access->offset, access->size);
        if (taint->mark == PTX_MARK_UNWRITTEN)
            taint->mark = ptx_mark_for(machine, PTX_UNWRITTEN, access->instruction, NULL);
    }
    return read_word(region->data + access->offset, access->size);
}

static void write_element(PtxMachine *machine, const Access *access, uint64_t value, Taint taint) {
    const Region *region = access->region;
    uint8_t *data = region->data + access->offset, *marks = region->marks + access->offset;
    if (region->histories) {
        bool is_defined = read_word(marks, access->size) == 0;
        bool is_silent =
            read_word(data, access->size) == (value & low_bits(8 * (int)access->size)) &&
            is_defined && !taint.bits;
        uint8_t raced = ptx_note_write(machine, access, is_silent);
        if (raced && !taint.bits)
            taint = (Taint){UINT64_MAX, raced};
    }
    write_word(data, access->size, value);
    if (taint.bits)
        ptx_marks_of_taint(taint, marks, access->size);
    else
        write_word(marks, access->size, 0);
}

static uint32_t element_size(const Instruction *instruction) {
    return (uint32_t)PTX_TYPES[instruction->type].bits / 8;
}

// The loop for a plain load from one wholly defined tensor. Gives the lanes that it leaves undone.
#define DEFINE_QUICK_LOAD(name, Element, Lane)                                                     \
    static uint32_t name(const Region *region, const uint64_t *addresses, uint64_t base,           \
                         uint32_t mask, Lane *lanes) {                                             \
        const uint8_t *data = region->data;                                                        \
        for (uint64_t last = region->size - sizeof(Element); mask; mask &= mask - 1) {             \
            int lane = __builtin_ctz(mask);                                                        \
            uint64_t offset = addresses[lane] + base;                                              \
            Element element;                                                                       \
            if (offset > last || offset % sizeof element)                                          \
                break;                                                                             \
            memcpy(&element, data + offset, sizeof element);                                       \
            lanes[lane] = element;                                                                 \
        }                                                                                          \
        return mask;                                                                               \
    }
DEFINE_QUICK_LOAD(load_8, uint8_t, uint32_t)
DEFINE_QUICK_LOAD(load_16, uint16_t, uint32_t)
DEFINE_QUICK_LOAD(load_32, uint32_t, uint32_t)
DEFINE_QUICK_LOAD(load_64, uint64_t, uint64_t)

static uint32_t load_quickly(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                             uint32_t mask) {
    Register result = instruction->operands[0], address = instruction->operands[1];
    uint32_t size = element_size(instruction);
    bool needs_sign = type_is_signed(instruction->type) && result.bits > 8 * size;
    if (instruction->vector > 1 || instruction->space > SPACE_GLOBAL || address.bits != 64 ||
        (result.bits == 64) != (size == 8) || needs_sign || warp->has_taint)
        return mask;
    const Region *region =
        find_region(machine, instruction,
                    address_in(warp, instruction, 0, (uint32_t)__builtin_ctz(mask)), size);
    if (!region || region->marks || region->address % size)
        return mask;
    const uint64_t *addresses = register_lanes(warp, address);
    uint64_t base = (uint64_t)instruction->offsets[0] - region->address;
    void *lanes = register_lanes(warp, result);
    return size == 4   ? load_32(region, addresses, base, mask, lanes)
           : size == 8 ? load_64(region, addresses, base, mask, lanes)
           : size == 2 ? load_16(region, addresses, base, mask, lanes)
                       : load_8(region, addresses, base, mask, lanes);
}

bool ptx_load(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask) {
    uint32_t size = element_size(instruction);
    FOR_LANES (lane, load_quickly(machine, warp, instruction, mask)) {
        Access access = {instruction, warp, lane, size * instruction->vector};
        uint8_t mark = address_mark(warp, instruction, 0, lane);
        if (!locate(machine, &access, address_in(warp, instruction, 0, lane), instruction->space,
                    false))
            return false;
        access.size = size < access.size ? size : access.size;
        for (int i = 0; i < instruction->vector; i++, access.offset += size) {
            Taint taint;
            uint64_t value = read_element(machine, &access, mark, &taint);
            register_set(warp, instruction->operands[i], lane,
                         type_extend(instruction->type, value));
            if (taint.bits || warp->has_taint)
                ptx_taint_set(warp, instruction->operands[i], lane,
                              (Taint){type_extend(instruction->type, taint.bits), taint.mark});
        }
    }
    return true;
}

// A plain store of defined values to one tensor. Gives the lanes that it leaves undone.
static uint32_t store_quickly(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                              uint32_t mask) {
    uint32_t size = element_size(instruction);
    if (instruction->vector > 1 || instruction->space > SPACE_GLOBAL || warp->has_taint)
        return mask;
    const Region *region =
        find_region(machine, instruction,
                    address_in(warp, instruction, 0, (uint32_t)__builtin_ctz(mask)), size);
    if (!region || !region->is_writable || region->space != SPACE_GLOBAL)
        return mask;
    Access access = {instruction, warp, .size = size, .region = region};
    for (; mask; mask &= mask - 1) {
        access.lane = (uint32_t)__builtin_ctz(mask);
        uint64_t address = address_in(warp, instruction, 0, access.lane);
        if (!holds(region, address, size) || address & (size - 1))
            break;
        access.offset = address - region->address;
        write_element(machine, &access, register_get(warp, instruction->operands[1], access.lane),
                      (Taint){0});
    }
    return mask;
}

bool ptx_store(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask) {
    uint32_t size = element_size(instruction);
    FOR_LANES (lane, store_quickly(machine, warp, instruction, mask)) {
        Access access = {instruction, warp, lane, size * instruction->vector};
        uint8_t mark = address_mark(warp, instruction, 0, lane);
        if (!locate(machine, &access, address_in(warp, instruction, 0, lane), instruction->space,
                    true))
            return false;
        access.size = size;
        for (int i = 1; i <= instruction->vector; i++, access.offset += size) {
            Taint taint =
                mark ? (Taint){UINT64_MAX, mark} : taint_get(warp, instruction->operands[i], lane);
            taint.bits &= low_bits(8 * (int)size);
            write_element(machine, &access, register_get(warp, instruction->operands[i], lane),
                          taint);
        }
    }
    return machine->status == PTX_OK;
}

// Lanes take their turns in order, which is one of the orders that the ISA allows.
bool ptx_atomic(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask) {
    const Register *sources = instruction_sources(instruction);
    Register last = sources[instruction->source_count - 1];
    FOR_LANES (lane, mask) {
        Access access = {instruction, warp, lane, element_size(instruction)};
        if (!locate(machine, &access, address_in(warp, instruction, 0, lane), instruction->space,
                    true))
            return false;
        Taint old_taint;
        uint64_t old =
            read_element(machine, &access, address_mark(warp, instruction, 0, lane), &old_taint);
        Taint taint = taint_join(taint_get(warp, sources[1], lane), taint_get(warp, last, lane));
        taint = instruction->mode == MODE_EXCH ? taint : taint_spread(taint_join(taint, old_taint));
        uint64_t value =
            ptx_combine(instruction, access.region->space, old,
                        register_get(warp, sources[1], lane), register_get(warp, last, lane));
        write_element(machine, &access, value, taint);
        if (instruction->result_count) {
            register_set(warp, instruction->operands[0], lane, old);
            ptx_taint_set(warp, instruction->operands[0], lane, old_taint);
        }
    }
    return machine->status == PTX_OK;
}

// The bytes of a located access, in words of up to 4.
static void read_span(PtxMachine *machine, Access access, uint8_t mark, uint8_t *data,
                      uint8_t *marks) {
    for (uint32_t done = 0, size = access.size; done < size;
         done += access.size, access.offset += access.size) {
        Taint taint;
        access.size = size - done >= 4 ? 4 : 1;
        write_word(data + done, access.size, read_element(machine, &access, mark, &taint));
        ptx_marks_of_taint(taint, marks + done, access.size);
    }
}

bool ptx_read_bytes(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t lane,
                    uint32_t size, uint8_t *data, uint8_t *marks) {
    Access access = {instruction, warp, lane, size};
    if (!locate(machine, &access, address_in(warp, instruction, 0, lane), instruction->space,
                false))
        return false;
    read_span(machine, access, address_mark(warp, instruction, 0, lane), data, marks);
    return true;
}

static bool write_copy(PtxMachine *machine, Warp *warp, const PendingCopy *copy) {
    Access access = {copy->instruction, warp, copy->lane, copy->size};
    if (!locate(machine, &access, copy->address, SPACE_SHARED, true))
        return false;
    access.size = 4;
    for (uint32_t done = 0; done < copy->size; done += 4, access.offset += 4)
        write_element(machine, &access, read_word(copy->data + done, 4),
                      ptx_taint_of_marks(copy->marks + done, 4));
    return machine->status == PTX_OK;
}

// Only the bytes that are taken must exist. The rest of the copy is zeros.
static bool read_copy(PtxMachine *machine, Warp *warp, PendingCopy *copy, uint32_t taken) {
    const Instruction *instruction = copy->instruction;
    uint64_t address = address_in(warp, instruction, 1, copy->lane);
    Access access = {instruction, warp, copy->lane, copy->size};
    if (taken == 0)
        return true;
    if (address & (copy->size - 1))
        return ptx_fail(machine, PTX_OUT_OF_BOUNDS, instruction, "a copy of %u bytes is misaligned",
                        copy->size);
    access.size = 1;
    if (!locate(machine, &access, address + taken - 1, SPACE_GLOBAL, false) ||
        !locate(machine, &access, address, SPACE_GLOBAL, false))
        return false;
    access.size = taken;
    read_span(machine, access, address_mark(warp, instruction, 1, copy->lane), copy->data,
              copy->marks);
    return true;
}

// The copy may land at any time until it is waited for. So it writes twice: now, bytes that count
// as unwritten, and then its data.
bool ptx_start_copy(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                    uint32_t mask) {
    const Register *sources = instruction_sources(instruction);
    Register extent = sources[instruction->source_count - 1];
    FOR_LANES (lane, mask) {
        uint64_t size = register_get(warp, sources[2], lane),
                 taken = register_get(warp, extent, lane);
        taken = extent.bits != 1 ? taken
                : taken          ? 0
                                 : size; // a predicate says to ignore the source
        if ((size != 4 && size != 8 && size != 16) || taken > size ||
            warp->copy_count == MAX_PENDING_COPIES)
            return ptx_fail(machine, PTX_UNCHECKED, instruction,
                            "the emulator lacks copies of this size, or so many at once");
        PendingCopy copy = {instruction, address_in(warp, instruction, 0, lane), warp->copy_group,
                            lane, (uint32_t)size};
        PendingCopy placeholder = copy;
        memset(placeholder.marks, PTX_MARK_UNWRITTEN, sizeof placeholder.marks);
        if (!read_copy(machine, warp, &copy, (uint32_t)taken) ||
            !write_copy(machine, warp, &placeholder))
            return false;
        if (!warp->copies)
            warp->copies = arena_alloc_raw(machine->arena, sizeof copy * MAX_PENDING_COPIES);
        warp->copies[warp->copy_count++] = copy;
    }
    return true;
}

bool ptx_finish_copies(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                       uint32_t mask) {
    bool waits_for_all = instruction->source_count == 0;
    warp->copy_group += waits_for_all;
    uint64_t spared = waits_for_all ? 0 : register_get(warp, instruction->operands[0], 0);
    int kept = 0;
    for (const PendingCopy *copy = warp->copies; copy && copy < warp->copies + warp->copy_count;
         copy++)
        if (!(mask >> copy->lane & 1) || copy->group + spared >= warp->copy_group)
            warp->copies[kept++] = *copy;
        else if (!write_copy(machine, warp, copy))
            return false;
    warp->copy_count = kept;
    return true;
}

// The operand is the address of the parameter that points to the assertion's text.
bool ptx_fail_assertion(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                        uint32_t mask) {
    enum { LONGEST = 200 };
    uint8_t pointer[8], marks[8];
    if (!ptx_read_bytes(machine, warp, instruction, (uint32_t)__builtin_ctz(mask), 8, pointer,
                        marks))
        return false;
    uint64_t address = read_word(pointer, 8);
    const Region *region = find_region(machine, instruction, address, 1);
    uint64_t left = region ? region->address + region->size - address : 0;
    return ptx_fail(machine, PTX_TRAP, instruction, "device-side assert: %.*s",
                    (int)(left < LONGEST ? left : LONGEST),
                    region ? (const char *)region->data + (address - region->address) : "");
}
