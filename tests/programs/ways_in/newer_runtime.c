/* Makes ROCr's table claim to be of a release after 7.2. */
#include "hsa_tables.h"

_Bool OnLoad(struct root *root) {
    root->amd->step = 9;
    return 1;
}
