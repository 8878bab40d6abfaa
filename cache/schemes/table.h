/* The schemes of URLs. It includes nothing, so that url.c can read it as well as scheme.c. */
#pragma once

#define SN_HUB_SCHEME "hf"

/*
 * X(NAME, scheme, literal): a file of this folder defines sn_scheme_NAME. A literal scheme's URLs
 * hold names as they are: "?", "#" and "%" are plain.
 */
#define SN_SCHEMES(X)                                                                              \
    X(file, "file", false)                                                                         \
    X(web, "http", false)                                                                          \
    X(web, "https", false)                                                                         \
    X(s3, "s3", true)                                                                              \
    X(hub, SN_HUB_SCHEME, true)
