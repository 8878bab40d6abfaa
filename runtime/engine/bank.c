/*
 * Prompt banks. The buffer holds a step's prompts end to end, and then zeros. A gap is closed in
 * the step that makes it, so a new prompt costs its step one copy.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"
#include "runtime/engine/context.h"
#include "runtime/engine/shelf.h"

enum { NOWHERE = -1, PARTS = 3, MOST_CAPACITIES = 64 };

/* Tokens, which equal prompts share. */
typedef struct text {
    struct text *next; /* those in the buffer come in the order of their places */
    int64_t count, start;
    size_t users;
    bool wanted;
    uint64_t read_until; /* the context's `waits` by which its upload is done */
    char *bytes;         /* on the shelf, or if that was full in `own` */
    char own[];
} text;

typedef struct prompt {
    struct prompt *next;
    int64_t id;
    text *text;
    bool current, previous; /* it is in this step; it was in the last */
} prompt;

struct sn_bank {
    sn_context *context;
    sn_device *device;
    sn_tensor shape; /* of the input, with no tokens */
    size_t token_bytes;
    int64_t capacities[MOST_CAPACITIES];
    size_t capacity_count;
    int axis;       /* that counts the tokens, or -1 */
    sn_block block; /* three equal parts: the buffer, a spare one, and zeros */
    int64_t end;    /* of the tokens in the buffer */
    sn_shelf shelf;
    text *texts;
    prompt *prompts;
    sn_bank_report report;
};

static sn_tensor span_of(const sn_bank *bank, const sn_block *block, int64_t start, int64_t count)
{
    return sn_bytes(block->data + (size_t)start * bank->token_bytes,
                    (size_t)count * bank->token_bytes, bank->shape.on_device);
}

static int64_t room_of(const sn_bank *bank)
{
    return (int64_t)(bank->block.size / PARTS / bank->token_bytes);
}

static sn_status copy(const sn_bank *bank, sn_tensor to, sn_tensor from, sn_error *err)
{
    return sn_copy(&to, &from, bank->context->stream, err);
}

static sn_status move(const sn_bank *bank, int64_t to, int64_t from, int64_t count, sn_error *err)
{
    return copy(bank, span_of(bank, &bank->block, to, count),
                span_of(bank, &bank->block, from, count), err);
}

static sn_status grow(sn_bank *bank, int64_t tokens, sn_error *err)
{
    sn_block larger;
    sn_tensor all;
    sn_status st;

    SN_TRY(sn_device_alloc(&larger, bank->device, PARTS * (size_t)tokens * bank->token_bytes,
                           "the prompt bank", err));
    bank->context->report.allocations++;
    all = span_of(bank, &larger, 0, PARTS * tokens);
    if ((st = sn_fill(&all, 0, bank->context->stream, err)) ||
        (bank->end && (st = copy(bank, all, span_of(bank, &bank->block, 0, bank->end), err)))) {
        sn_device_free(bank->device, &larger);
        return st;
    }
    sn_device_free(bank->device, &bank->block);
    bank->block = larger;
    return SN_OK;
}

static sn_status read_input(sn_bank *bank, const char *name, sn_error *err)
{
    const sn_plan *plan = bank->context->engine->plan;
    const sn_port *port = NULL;
    bool fits;

    for (const sn_routine *routine = plan->routines;
         name && routine < plan->routines + plan->routine_count; routine++)
        for (size_t i = 0; i < routine->inputs.count; i++)
            port = strcmp(routine->inputs.items[i].name, name) ? port : &routine->inputs.items[i];
    if (!port)
        return sn_fail(err, SN_ERR_INVALID, "there is no input \"%s\" for a prompt bank",
                       name ? name : "");
    bank->shape = sn_port_fixed(port);
    fits = port->rank >= 2 && port->shape[port->rank - 1].number > 0;
    for (int i = 0; i + 2 < port->rank; i++)
        fits &= port->shape[i].number == 1;
    if (!fits)
        return sn_fail(err, SN_ERR_INVALID,
                       "a prompt bank's input must be [TOKENS, WIDTH], and %s is not", name);
    bank->axis = port->shape[port->rank - 2].axis;
    bank->shape.on_device = bank->device->context != NULL;
    bank->shape.dtype = bank->shape.on_device ? port->dtype : SN_F32;
    bank->token_bytes =
        (size_t)port->shape[port->rank - 1].number * sn_dtype_size(bank->shape.dtype);
    return SN_OK;
}

static sn_status set_up(sn_bank *bank, const sn_bank_options *options, sn_error *err)
{
    static const int64_t usual[] = {32, 64, 128, 256, 512, 1024};
    const int64_t *capacities = options->capacity_count ? options->capacities : usual;

    bank->capacity_count = options->capacity_count ? options->capacity_count : SN_COUNT(usual);
    if (options->version != SN_OPTIONS_VERSION || bank->capacity_count > MOST_CAPACITIES)
        return sn_fail(err, SN_ERR_INVALID,
                       "a bank's options need version %d, and at most %d capacities",
                       SN_OPTIONS_VERSION, MOST_CAPACITIES);
    for (size_t i = 0; i < bank->capacity_count; i++)
        if ((bank->capacities[i] = capacities[i]) <= (i ? capacities[i - 1] : 0) ||
            capacities[i] > INT32_MAX)
            return sn_fail(err, SN_ERR_INVALID,
                           "a bank's capacities must be rising numbers of tokens");
    SN_TRY(read_input(bank, options->input, err));
    SN_TRY(grow(bank, capacities[bank->capacity_count - 1], err));
    return sn_shelf_make(&bank->shelf, bank->device, (size_t)room_of(bank), bank->token_bytes, err);
}

sn_status sn_bank_create(sn_bank **out, sn_context *context, const sn_bank_options *options,
                         sn_error *err)
{
    sn_bank *bank = sn_realloc(NULL, sizeof *bank);
    sn_status st;

    *out = NULL;
    if (!bank)
        return sn_fail_memory(err);
    *bank = (sn_bank){context, &context->engine->device};
    if (!(st = sn_device_enter(bank->device, err))) {
        st = set_up(bank, options, err);
        sn_device_leave(bank->device);
    }
    if (st)
        sn_bank_free(bank);
    else
        *out = bank;
    return st;
}

static sn_status forget_text(sn_bank *bank, text *t, sn_error *err)
{
    bool in_flight = t->read_until > bank->context->waits;
    sn_status st = t->bytes == t->own
                       ? SN_OK
                       : sn_shelf_give_back(&bank->shelf, t->bytes, (size_t)t->count,
                                            in_flight ? &bank->context->stream : NULL, err);

    free(t);
    return st;
}

static void forget_prompts(sn_bank *bank)
{
    for (prompt *p; (p = bank->prompts); free(p)) {
        bank->prompts = p->next;
        p->text->users--;
    }
    bank->report.prompts = 0;
}

void sn_bank_free(sn_bank *bank)
{
    bool entered = bank && !sn_device_enter(bank->device, NULL);

    if (!bank)
        return;
    sn_device_free(bank->device, &bank->block);
    sn_shelf_free(&bank->shelf);
    if (entered)
        sn_device_leave(bank->device);
    forget_prompts(bank);
    for (text *t; (t = bank->texts); free(t))
        bank->texts = t->next;
    free(bank);
}

static prompt *find_prompt(const sn_bank *bank, int64_t id)
{
    prompt *p = bank->prompts;

    while (p && p->id != id)
        p = p->next;
    return p;
}

static sn_status find_text(text **out, sn_bank *bank, const sn_tensor *tokens, sn_error *err)
{
    size_t count = (size_t)tokens->shape[0], size = count * bank->token_bytes;
    char *shelved = sn_shelf_take(&bank->shelf, count);
    text *fresh = sn_realloc(NULL, sizeof *fresh + (shelved ? 0 : size));
    sn_status st;

    if (!fresh) {
        if (shelved)
            sn_shelf_give_back(&bank->shelf, shelved, count, NULL, NULL);
        return sn_fail_memory(err);
    }
    *fresh =
        (text){bank->texts, tokens->shape[0], NOWHERE, .bytes = shelved ? shelved : fresh->own};
    st = sn_dtype_convert(fresh->bytes, bank->shape.dtype, tokens->data, tokens->dtype,
                          sn_tensor_count(tokens), err);
    for (*out = bank->texts;
         !st && *out &&
         ((*out)->count != fresh->count || memcmp((*out)->bytes, fresh->bytes, size) != 0);)
        *out = (*out)->next;
    if (st || *out)
        forget_text(bank, fresh, NULL);
    else
        *out = bank->texts = fresh;
    return st;
}

sn_status sn_bank_set(sn_bank *bank, int64_t id, const sn_tensor *tokens, sn_error *err)
{
    int64_t width = bank->shape.shape[bank->shape.rank - 1];
    prompt *p = find_prompt(bank, id);
    sn_tensor named = *tokens;
    text *t;

    named.name = "a prompt";
    SN_TRY(sn_tensor_check(&named, NULL, err));
    if (tokens->on_device || !tokens->data || tokens->rank != 2 || !tokens->shape[0] ||
        tokens->shape[1] != width)
        return sn_fail(err, SN_ERR_INVALID,
                       "a prompt must be one or more tokens on the host, [COUNT, %lld]",
                       (long long)width);
    SN_TRY(find_text(&t, bank, tokens, err));
    if (!p) {
        if (!(p = sn_realloc(NULL, sizeof *p)))
            return sn_fail_memory(err);
        *p = (prompt){bank->prompts, id};
        bank->prompts = p;
        bank->report.prompts++;
    } else {
        p->text->users--;
    }
    (p->text = t)->users++;
    p->previous = false;
    return SN_OK;
}

/* Forgets the prompts that have left the window, and takes out of the buffer what this step does
 * not read. */
static sn_status sweep(sn_bank *bank, sn_error *err)
{
    for (prompt **link = &bank->prompts, *p; (p = *link);) {
        p->text->wanted |= p->current;
        if (p->previous && !p->current) {
            p->text->users--;
            *link = p->next;
            free(p);
            bank->report.prompts--, bank->report.drops++;
        } else {
            p->previous = p->current;
            link = &p->next;
        }
    }
    bank->report.active_tokens = 0;
    for (text **link = &bank->texts, *t; (t = *link);) {
        t->start = t->wanted ? t->start : NOWHERE;
        bank->report.active_tokens += t->wanted ? (uint64_t)t->count : 0;
        if (t->users) {
            link = &t->next;
        } else {
            *link = t->next;
            SN_TRY(forget_text(bank, t, err));
        }
    }
    return SN_OK;
}

/*
 * Closes the gaps. What must move goes out to the end of the spare part, and comes back together
 * with as many of the zeros after that as there were tokens in the gaps.
 */
static sn_status close_gaps(sn_bank *bank, sn_error *err)
{
    int64_t settled = 0, kept = 0, end = bank->end, spare;

    for (const text *t = bank->texts; t; t = t->next) {
        settled += t->start == settled ? t->count : 0;
        kept += t->start == NOWHERE ? 0 : t->count;
    }
    spare = 2 * room_of(bank) - kept;
    bank->end = 0;
    for (text *t = bank->texts; t;) {
        int64_t from = t->start, to = bank->end;

        /* Neighbours move as one. */
        for (; t && (t->start == NOWHERE ? from == NOWHERE : t->start == from + bank->end - to);
             t = t->next)
            if (t->start != NOWHERE)
                t->start = bank->end, bank->end += t->count;
        if (from > to)
            SN_TRY(move(bank, spare + to, from, bank->end - to, err));
    }
    bank->report.compactions += settled < kept;
    return move(bank, settled, spare + settled, end - settled, err);
}

/* After a failure no prompt is where it is said to be, so the next step clears and uploads all. */
static sn_status compact(sn_bank *bank, sn_error *err)
{
    int64_t end = bank->end;
    sn_status st = close_gaps(bank, err);

    for (text *t = bank->texts; st && t; t = t->next)
        t->start = NOWHERE;
    bank->end = st ? end : bank->end;
    return st;
}

static sn_status admit(sn_bank *bank, text *t, sn_error *err)
{
    text **link = &bank->texts;

    t->read_until = bank->context->waits + 1;
    SN_TRY(copy(bank, span_of(bank, &bank->block, bank->end, t->count),
                sn_bytes(t->bytes, (size_t)t->count * bank->token_bytes, false), err));
    while (*link)
        if (*link == t)
            *link = t->next;
        else
            link = &(*link)->next;
    *link = t;
    t->next = NULL, t->start = bank->end;
    bank->end += t->count;
    bank->report.uploads++;
    return SN_OK;
}

/* A capacity stops at the least package that holds the tokens. If none does, they stay as many. */
static int64_t within_a_package(const sn_bank *bank, int64_t tokens, int64_t capacity)
{
    const sn_catalogue *catalogue = &bank->context->engine->catalogue;
    bool held = bank->axis < 0;

    for (size_t i = 0; bank->axis >= 0 && i < catalogue->count; i++) {
        int64_t most = catalogue->offers[i].extents.items[bank->axis].max;

        if (most >= tokens)
            held = true, capacity = MIN(capacity, most);
    }
    return held ? capacity : tokens;
}

static sn_status arrange(sn_bank *bank, sn_error *err)
{
    int64_t capacity;
    size_t i = 0;

    SN_TRY(sweep(bank, err));
    SN_TRY(compact(bank, err));
    capacity = (int64_t)bank->report.active_tokens;
    while (i < bank->capacity_count && bank->capacities[i] < capacity)
        i++;
    if (i < bank->capacity_count)
        capacity = within_a_package(bank, capacity, bank->capacities[i]);
    bank->report.overflows += i == bank->capacity_count;
    bank->report.peak_tokens = MAX(bank->report.peak_tokens, bank->report.active_tokens);
    bank->report.capacity = (uint64_t)capacity;
    if (capacity > room_of(bank))
        SN_TRY(grow(bank, MAX(capacity, 2 * room_of(bank)), err));
    for (const prompt *p = bank->prompts; p; p = p->next)
        if (p->current && p->text->start == NOWHERE)
            SN_TRY(admit(bank, p->text, err));
    return SN_OK;
}

sn_status sn_bank_place(sn_tensor *tokens, int64_t *spans, sn_bank *bank, const int64_t *ids,
                        size_t count, sn_error *err)
{
    sn_status st;

    for (prompt *p = bank->prompts; p; p = p->next)
        p->current = false;
    for (text *t = bank->texts; t; t = t->next)
        t->wanted = false;
    for (size_t i = 0; i < count; i++) {
        prompt *p = find_prompt(bank, ids[i]);

        if (!p)
            return sn_fail(
                err, SN_ERR_NOT_FOUND,
                "the bank has no prompt %lld; one that leaves the window must be set again",
                (long long)ids[i]);
        p->current = true;
    }
    SN_TRY(sn_device_enter(bank->device, err));
    st = arrange(bank, err);
    sn_device_leave(bank->device);
    for (size_t i = 0; !st && i < count; i++) {
        const text *t = find_prompt(bank, ids[i])->text;

        spans[2 * i] = t->start;
        spans[2 * i + 1] = t->start + t->count;
    }
    *tokens = bank->shape;
    tokens->shape[tokens->rank - 2] = (int64_t)bank->report.capacity;
    tokens->data = bank->block.data;
    return st;
}

sn_status sn_bank_reset(sn_bank *bank, sn_error *err)
{
    sn_status st;

    SN_TRY(sn_device_enter(bank->device, err));
    forget_prompts(bank);
    for (text *t = bank->texts; t; t = t->next)
        t->wanted = false;
    if (!(st = sweep(bank, err)))
        st = compact(bank, err);
    sn_device_leave(bank->device);
    return st;
}

void sn_bank_status(sn_bank_report *out, const sn_bank *bank)
{
    *out = bank->report;
}
