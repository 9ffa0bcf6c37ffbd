#pragma once

// The build reads the version from here.
// NOLINTBEGIN(modernize-macro-to-enum): the preprocessor needs them.
#define CANNPP_VERSION_MAJOR 0
#define CANNPP_VERSION_MINOR 2
#define CANNPP_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)

#define CANNPP_JOIN_VERSION(major, minor, patch) v##major##_##minor##_##patch
#define CANNPP_EXPAND_VERSION(major, minor, patch) CANNPP_JOIN_VERSION(major, minor, patch)

/// The inline namespace that holds the whole library, so that two versions can share a process.
#define CANNPP_ABI CANNPP_EXPAND_VERSION(CANNPP_VERSION_MAJOR, CANNPP_VERSION_MINOR, CANNPP_VERSION_PATCH)
