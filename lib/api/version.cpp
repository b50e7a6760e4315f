#include <uvrdma/version.h>

#define UVRDMA_TEXT(number) #number
#define UVRDMA_DOTTED(major, minor, patch) UVRDMA_TEXT(major) "." UVRDMA_TEXT(minor) "." UVRDMA_TEXT(patch)

unsigned uvrdma_version() {
    return UVRDMA_VERSION_HEX;
}

const char* uvrdma_version_string() {
    return UVRDMA_DOTTED(UVRDMA_VERSION_MAJOR, UVRDMA_VERSION_MINOR, UVRDMA_VERSION_PATCH);
}
