/* Unpacking an archive that came from anywhere. */
#pragma once

#include "runtime/base/error.h"

/*
 * Unpacks the tar or zip file at `path` into the new folder `folder`. A link to a file or folder in
 * the archive becomes a copy of it; any other link, device or name that leaves the folder is
 * refused.
 */
sn_status sn_extract(const char *folder, const char *path, sn_error *err);
