//! Cross-core queues carry messages between cores. The messages of one sender arrive in order, in one batch and with at
//! most one wake-up per turn.

use std::{
    cell::{Cell, RefCell},
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst, fence},
    },
    task::Waker,
};

use crossbeam_queue::SegQueue;
use io_uring::{opcode, squeue::Flags, types::Fd};
use rustix::event::{EventfdFlags, eventfd};

use super::ring::{Ring, WakeEvent};

pub(crate) enum Message {
    Run(Box<dyn FnOnce() + Send>),
    Wake(Waker),
}

/// A mailbox is one core's queue of incoming messages, which every thread may push to.
pub(crate) struct Mailbox {
    pub index: usize,
    batches: SegQueue<Vec<Message>>,
    /// The sender that clears this flag must wake the core. A busy core checks its mailbox in every turn, and needs no
    /// wake-up.
    parked: AtomicBool,
    /// Other cores wake this one with a MSG_RING to its ring.
    ring: OnceLock<RawFd>,
    /// Threads that are not cores wake this one by writing to this eventfd.
    wake_fd: OwnedFd,
}

impl Mailbox {
    pub fn new(index: usize) -> io::Result<Self> {
        let wake_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { index, batches: SegQueue::new(), parked: false.into(), ring: OnceLock::new(), wake_fd })
    }

    /// Sends a message from the calling thread, whose queues are `sender` if it is a core. A core of the same set holds
    /// the message until the end of its turn, and any other thread sends it at once.
    pub fn send(&self, message: Message, sender: Option<&CrossCoreQueues>) {
        if let Some(sender) = sender
            && sender.reaches(self)
        {
            sender.hold_for(self.index, message);
        } else if self.push_batch(vec![message]) {
            self.wake_by_eventfd();
        }
    }

    /// Pushes a batch, and returns whether the caller must wake the core.
    fn push_batch(&self, batch: Vec<Message>) -> bool {
        self.batches.push(batch);
        // This fence pairs with the one in `prepare_to_park`: either the core sees the batch, or the sender sees the
        // flag.
        fence(SeqCst);
        self.parked.load(SeqCst) && self.parked.swap(false, SeqCst)
    }

    fn wake_by_eventfd(&self) {
        rustix::io::write(&self.wake_fd, &1_u64.to_ne_bytes()).expect("an eventfd takes a write");
    }
}

/// Each core has its own mailbox, and an outbox for every core, in which messages wait for the end of the turn.
pub(crate) struct CrossCoreQueues {
    mailboxes: &'static [Mailbox],
    pub mailbox: &'static Mailbox,
    outboxes: RefCell<Vec<Vec<Message>>>,
    /// The outboxes of these cores are not empty, so that a turn costs nothing for the others.
    recipients: RefCell<Vec<usize>>,
    eventfd_is_polled: Cell<bool>,
}

impl CrossCoreQueues {
    pub fn new(mailboxes: &'static [Mailbox], index: usize, ring: &Ring) -> Self {
        let mailbox = &mailboxes[index];
        mailbox.ring.get_or_init(|| ring.fd());
        let outboxes = RefCell::new(mailboxes.iter().map(|_| Vec::new()).collect());
        Self { mailboxes, mailbox, outboxes, recipients: RefCell::default(), eventfd_is_polled: Cell::new(false) }
    }

    fn reaches(&self, mailbox: &Mailbox) -> bool {
        self.mailboxes.as_ptr_range().contains(&std::ptr::from_ref(mailbox))
    }

    fn hold_for(&self, core: usize, message: Message) {
        let outbox = &mut self.outboxes.borrow_mut()[core];
        if outbox.is_empty() {
            self.recipients.borrow_mut().push(core);
        }
        outbox.push(message);
    }

    pub fn flush_outboxes(&self, ring: &mut Ring) {
        for core in self.recipients.borrow_mut().drain(..) {
            let mailbox = &self.mailboxes[core];
            if mailbox.push_batch(std::mem::take(&mut self.outboxes.borrow_mut()[core])) {
                let target = Fd(*mailbox.ring.get().expect("a core that has parked has a ring"));
                let entry = opcode::MsgRingData::new(target, 0, WakeEvent::Nothing.user_data(), None).build();
                let entry =
                    entry.flags(Flags::SKIP_SUCCESS).user_data(WakeEvent::WakeFailed(mailbox.index).user_data());
                // SAFETY: the entry points to nothing, and rings are never closed.
                unsafe { ring.push(&entry) };
            }
        }
    }

    /// Tells senders that the core needs a wake-up. Returns false if messages are already waiting, and the core must
    /// then not park.
    pub fn prepare_to_park(&self, ring: &mut Ring) -> bool {
        if !self.eventfd_is_polled.replace(true) {
            let entry = opcode::PollAdd::new(Fd(self.mailbox.wake_fd.as_raw_fd()), libc::POLLIN as u32).build();
            // SAFETY: the entry points to nothing, and mailboxes are never freed.
            unsafe { ring.push(&entry.user_data(WakeEvent::Eventfd.user_data())) };
        }
        self.mailbox.parked.store(true, SeqCst);
        fence(SeqCst);
        let may_park = self.mailbox.batches.is_empty();
        if !may_park {
            self.mark_awake();
        }
        may_park
    }

    pub fn mark_awake(&self) {
        self.mailbox.parked.store(false, SeqCst);
    }

    pub fn on_wake_event(&self, event: WakeEvent) {
        match event {
            WakeEvent::Nothing => {}
            WakeEvent::WakeFailed(core) => self.mailboxes[core].wake_by_eventfd(),
            WakeEvent::Eventfd => {
                // Reading resets the counter, whose value means nothing.
                let _ = rustix::io::read(&self.mailbox.wake_fd, &mut [0; 8]);
                self.eventfd_is_polled.set(false);
            }
        }
    }

    pub fn handle_messages(&self) {
        // Only the batches that are already here are handled, so that a busy sender cannot keep the core from its ring.
        let batches = (0..self.mailbox.batches.len()).map_while(|_| self.mailbox.batches.pop());
        for message in batches.flatten() {
            match message {
                Message::Run(job) => job(),
                Message::Wake(waker) => waker.wake(),
            }
        }
    }
}
