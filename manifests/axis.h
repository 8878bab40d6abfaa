/* The values of a matrix's axes. */
#pragma once

#include "runtime/base/json.h"

/* One value of one axis. */
typedef struct sn_coordinate {
    const char *axis;
    const char *text;  /* as stems and templates write it: "128", "fp16", "768x1344", "1-512" */
    const cJSON *json; /* a number, a string, a list of numbers, or {"min", "max"} */
} sn_coordinate;

/* Reads `node`, taking any spelling: "FP16" and "float16", "SM_90", "768x1344", "1-512", "32". */
sn_status sn_coordinate_read(sn_coordinate *out, sn_arena *arena, const char *axis,
                             const sn_json *doc, const cJSON *node, sn_error *err);
/* The same for text from the command line. */
sn_status sn_coordinate_parse(sn_coordinate *out, sn_arena *arena, const char *axis,
                              const char *text, sn_error *err);

/* The ends of a range, or a whole number twice. False for any other value. */
bool sn_coordinate_bounds(int64_t *min, int64_t *max, const sn_coordinate *value);

/* Whether the text can stand in a file name as it is: letters, digits and _-+. */
bool sn_is_word(const char *text);
/* Refuses a number, such as a seed, that may be a 64-bit integer whose last digits were lost. */
sn_status sn_check_exact(const sn_json *doc, const cJSON *node, sn_error *err);
/* The shortest of the usual spellings that reads back as the same number. */
const char *sn_number_text(sn_arena *arena, double number);
