//! Internal to Logwheel: plans, sweeps and searches.
