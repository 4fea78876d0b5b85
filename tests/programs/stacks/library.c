/* A library that allocates. Its builds differ only in the name INNER, so one takes the other's addresses. */
#include "allocate.h"

#ifndef INNER
#define INNER inner
#endif

static NOT_INLINED void INNER(int pages) {
    ALLOCATE(pages); // site: library
}

void allocate(int pages) {
    if (!pool.handle) find_pool();
    INNER(pages);
}

void call_back(void (*function)(void)) {
    function(); // site: call back
    EXPECT(function);
}

void wait_for_ever(void) {
    if (!pool.handle) find_pool();
    wait_for(new_signal());
}

#ifdef FUTURE_PYTHON
/* What shows a library to be CPython 3.99. */
const unsigned long Py_Version = 0x036300f0;
void *PyGILState_GetThisThreadState(void) { abort(); }
#endif
