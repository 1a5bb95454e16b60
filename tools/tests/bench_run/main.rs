//! `bench run`, `bench list` and `bench tune`, run as a user runs them.

mod calls;
mod clusters;
mod endings;
mod results;
mod workshop;
