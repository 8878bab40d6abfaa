/* A key that a model's entry may have, and the checks that its value may take. */
#pragma once

#include "runtime/base/json.h"

typedef sn_status sn_checker(const sn_json *doc, const cJSON *node, sn_error *err);

/* Which of a value's strings have placeholders. */
typedef enum sn_filling {
    SN_UNFILLED,
    SN_FILLED,
    SN_FILLED_IF_TEXT, /* only the value itself, and not its members */
    SN_FILLED_TO_RUN,  /* they may name {output} and {artifact:} too */
} sn_filling;

typedef struct sn_field {
    const char *key;
    sn_checker *check;
    sn_filling filling;
} sn_field;

sn_checker sn_check_text, sn_check_flag, sn_check_hash;
sn_checker sn_check_texts;     /* a list of them, or one */
sn_checker sn_check_arguments; /* a list of scalars */
sn_checker sn_check_variables; /* an object of scalars */

sn_status sn_check_each(sn_checker *check, const sn_json *doc, const cJSON *node, sn_error *err);
/* A string, or an object whose first key is a string that must be there. */
sn_status sn_check_pair(const sn_json *doc, const cJSON *node, const char *const *keys,
                        sn_checker *check_second, sn_error *err);
