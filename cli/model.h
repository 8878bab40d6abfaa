/* What the verbs that use a built model share. */
#pragma once

#include "cli/cli.h"
#include "runtime/engine/catalogue.h"

#define SN_DEVICE_OPTION                                                                           \
    {                                                                                              \
        "device", "DEVICE", "cpu, cuda or cuda:N"                                                  \
    }
#define SN_FUNCTION_OPTION                                                                         \
    {                                                                                              \
        "function", "NAME", "one of a package's several functions"                                 \
    }

/* The model that the operand names, or a package by its path. */
typedef struct sn_model_choice {
    const char *path, *model;
    sn_options options;
    sn_binding *axes; /* each --axis that gives a size; the rest, and --arch, are filters */
    size_t axis_count;
} sn_model_choice;

sn_status sn_model_choose(sn_model_choice *out, sn_cli *cli, sn_error *err);

/* These close with the command line's arena. */
sn_status sn_model_open(sn_engine **out, sn_cli *cli, const sn_model_choice *choice, sn_error *err);
sn_status sn_model_context(sn_context **out, sn_cli *cli, sn_engine *engine, sn_error *err);
sn_status sn_model_catalogue(sn_catalogue *out, sn_cli *cli, const sn_model_choice *choice,
                             sn_error *err);
