/* Makes the first GPU answer as ROCr's agent for a neural processor does: with a type of its own,
 * and no node of the driver's. */
#include "hsa_tables.h"

enum { NEURAL_PROCESSOR = 3 };

static __typeof__(hsa_agent_get_info) *next;

static hsa_status_t get_info(hsa_agent_t agent, hsa_agent_info_t what, void *value) {
    uint32_t node;
    OK(next(agent, HSA_AGENT_INFO_NODE, &node));
    if (node == 1 && what == HSA_AGENT_INFO_DEVICE) return *(uint32_t *)value = NEURAL_PROCESSOR, HSA_STATUS_SUCCESS;
    if (node == 1 && what == (hsa_agent_info_t)HSA_AMD_AGENT_INFO_DRIVER_NODE_ID) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return next(agent, what, value);
}

_Bool OnLoad(struct root *root) {
    next = root->core->slots[AGENT_GET_INFO], root->core->slots[AGENT_GET_INFO] = get_info;
    return 1;
}
