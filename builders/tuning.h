/* The tuning file (docs/formats.md): each tuned artifact's tiles, by target. */
#pragma once

#include "builders/builder.h"
#include "builders/compiler/compiler.h"

/* The item's tiles by site; NULL if it has none. Any thread may call it. */
sn_status sn_tuning_find(const cJSON **out, const sn_task *task, sn_error *err);

/* Says so if the item's target is tuned, and its program has not taken all of that. */
void sn_tuning_note_gaps(const sn_task *task, const sn_program *program);

/* Gives the item a copy of these tiles, found on `card`, and writes the file. */
sn_status sn_tuning_save(const sn_task *task, const cJSON *tiles, const char *card, sn_error *err);
