//! Single rules of a replica, each told as a short story. The simulation covers how they work together.

mod fixture;
mod following;
mod health;
mod isr;
mod sequencing;
