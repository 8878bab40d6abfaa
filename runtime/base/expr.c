#include "runtime/base/expr.h"

#include <stdbool.h>
#include <string.h>

enum { MAX_DEPTH = 200 };

typedef enum { OR, AND, EQ, NE, LE, GE, LT, GT, ADD, SUB, MUL, DIV, MOD, MIN, MAX, CDIV } operation;

/* Operators have a binding strength, longer spellings first; functions have none. */
static const struct {
    const char *text;
    int strength;
} operations[] = {
    [OR] = {"||", 1}, [AND] = {"&&", 2}, [EQ] = {"==", 3}, [NE] = {"!=", 3},
    [LE] = {"<=", 4}, [GE] = {">=", 4},  [LT] = {"<", 4},  [GT] = {">", 4},
    [ADD] = {"+", 5}, [SUB] = {"-", 5},  [MUL] = {"*", 6}, [DIV] = {"/", 6},
    [MOD] = {"%", 6}, [MIN] = {"min("},  [MAX] = {"max("}, [CDIV] = {"cdiv("},
};
enum { TIGHTEST = 7 };

typedef struct parser {
    const char *text, *at;
    const sn_binding *bindings;
    size_t count;
    int depth;
    sn_error *err;
} parser;

static sn_status parse(int64_t *out, parser *p, int strength);

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

size_t sn_expr_name_length(const char *text)
{
    size_t n = 0;

    while (text[n] == '_' || ((text[n] | 32) >= 'a' && (text[n] | 32) <= 'z') ||
           (n && is_digit(text[n])))
        n++;
    return n;
}

static sn_status refuse(const parser *p, const char *why)
{
    return sn_fail(p->err, SN_ERR_INVALID, "expression \"%.1000s\" %s", p->text, why);
}

static bool accept(parser *p, const char *token)
{
    size_t n = 0;

    while (*p->at == ' ')
        p->at++;
    while (token[n] && token[n] == p->at[n])
        n++;
    p->at += token[n] ? 0 : n;
    return !token[n];
}

static sn_status apply(int64_t *a, const parser *p, operation op, int64_t b)
{
    bool overflow = false;

    if ((op == DIV || op == MOD || op == CDIV) && b <= 0)
        return refuse(p, "divides by a number that is not positive");
    /* clang-format off */
    switch (op) {
    case OR: *a = *a || b; break;
    case AND: *a = *a && b; break;
    case EQ: *a = *a == b; break;
    case NE: *a = *a != b; break;
    case LE: *a = *a <= b; break;
    case GE: *a = *a >= b; break;
    case LT: *a = *a < b; break;
    case GT: *a = *a > b; break;
    case ADD: overflow = __builtin_add_overflow(*a, b, a); break;
    case SUB: overflow = __builtin_sub_overflow(*a, b, a); break;
    case MUL: overflow = __builtin_mul_overflow(*a, b, a); break;
    case DIV: *a /= b; break;
    case MOD: *a %= b; break;
    case MIN: *a = *a < b ? *a : b; break;
    case MAX: *a = *a > b ? *a : b; break;
    case CDIV: *a = *a / b + (*a % b > 0); break;
    }
    /* clang-format on */
    return overflow ? refuse(p, "overflows") : SN_OK;
}

static sn_status parse_until(int64_t *out, parser *p, const char *end)
{
    SN_TRY(parse(out, p, 1));
    return accept(p, end) ? SN_OK : refuse(p, "lacks a bracket or a comma");
}

static sn_status parse_name(int64_t *out, parser *p)
{
    size_t n = sn_expr_name_length(p->at);
    int64_t second;

    if (!n)
        return refuse(p, "lacks a number or a name");
    for (operation op = MIN; op <= CDIV; op++)
        if (accept(p, operations[op].text)) {
            SN_TRY(parse_until(out, p, ","));
            SN_TRY(parse_until(&second, p, ")"));
            return apply(out, p, op, second);
        }
    for (size_t i = 0; i < p->count; i++)
        if (!strncmp(p->bindings[i].name, p->at, n) && !p->bindings[i].name[n]) {
            p->at += n;
            *out = p->bindings[i].value;
            return SN_OK;
        }
    return sn_fail(p->err, SN_ERR_NOT_FOUND, "expression \"%s\" uses the unknown name \"%.*s\"",
                   p->text, (int)n, p->at);
}

static sn_status parse_operand(int64_t *out, parser *p)
{
    int64_t operand;

    *out = 0;
    if (accept(p, "("))
        return parse_until(out, p, ")");
    if (accept(p, "-")) {
        SN_TRY(parse(&operand, p, TIGHTEST));
        return apply(out, p, SUB, operand);
    }
    if (!is_digit(*p->at))
        return parse_name(out, p);
    for (; is_digit(*p->at); p->at++) {
        SN_TRY(apply(out, p, MUL, 10));
        SN_TRY(apply(out, p, ADD, *p->at - '0'));
    }
    return SN_OK;
}

/* Parses operands joined by operators that bind at least as tightly as `strength`. */
static sn_status parse(int64_t *out, parser *p, int strength)
{
    if (++p->depth > MAX_DEPTH)
        return refuse(p, "is nested too deeply");
    SN_TRY(parse_operand(out, p));
    for (operation op = OR; op <= MOD && *p->at;) {
        int64_t right;

        if (operations[op].strength < strength || !accept(p, operations[op].text)) {
            op++;
            continue;
        }
        SN_TRY(parse(&right, p, operations[op].strength + 1));
        SN_TRY(apply(out, p, op, right));
        op = OR;
    }
    p->depth--;
    return SN_OK;
}

sn_status sn_expr_eval(int64_t *out, const char *text, const sn_binding *bindings, size_t count,
                       sn_error *err)
{
    parser p = {text, text, bindings, count, 0, err};

    SN_TRY(parse(out, &p, 1));
    return *p.at ? refuse(&p, "has text that is not an operator") : SN_OK;
}
