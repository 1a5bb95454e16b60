//! Internal to Logwheel: pinned cores, rings, sockets and files.
