// The yardstick for compile time.

#include <fmt/format.h>

int main(int argc, char** /*argv*/) { return fmt::format("{}", argc).empty() ? 1 : 0; }
