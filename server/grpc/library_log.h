// gRPC and Protobuf write to standard error by themselves, in their own format and as often as a client provokes them.
#pragma once

namespace rxhash::server {

// Sends their lines through our log instead: errors as occasional warnings, and the rest at the debug level. Call it
// once, before either is used.
void CaptureLibraryLogs();

}  // namespace rxhash::server
