// Python with a sanitizer's runtime inside. Preloading the runtime would break the C++ programs that the tests start.

#include <Python.h>

int main(int argc, char** argv) {
    return Py_BytesMain(argc, argv);
}
