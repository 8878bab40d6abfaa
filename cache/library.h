/* Libraries that are loaded on first use, because linking them would slow every start. */
#pragma once

#include "runtime/base/error.h"

/* For a list of functions written as X(name): a table's members, and their names. */
#define SN_LIBRARY_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define SN_LIBRARY_NAME(name) #name,

typedef struct sn_library {
    const char *file;
    const char *package;      /* what to install when it is missing */
    const char *const *names; /* ended by NULL */
    void *table;              /* a pointer for each name */
    void (*start)(void);      /* run once, after loading; may be NULL */
    void *handle;
} sn_library;

/* Fills the table, unless that has been done. Any thread may call it. */
sn_status sn_library_load(sn_library *library, sn_error *err);
