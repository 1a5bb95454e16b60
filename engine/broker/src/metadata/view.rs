//! One core's view of the metadata, by which it routes requests.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use logwheel_cluster::Quorum;
use logwheel_protocol::TopicRef;
use logwheel_runtime::Signal;
use uuid::Uuid;

use super::cache::MetadataCache;

pub(crate) struct MetadataView {
    cache: RefCell<Arc<MetadataCache>>,
    /// Every core routes by an image that has at least this offset.
    published_offset: Cell<u64>,
    published: Signal,
    quorum: Quorum,
}

impl MetadataView {
    pub fn new(quorum: Quorum) -> Self {
        Self { cache: RefCell::default(), published_offset: Cell::new(0), published: Signal::default(), quorum }
    }

    pub fn cache(&self) -> Arc<MetadataCache> {
        self.cache.borrow().clone()
    }

    pub fn with_cache<T>(&self, read: impl FnOnce(&MetadataCache) -> T) -> T {
        read(&self.cache.borrow())
    }

    pub fn topic_id(&self, topic: TopicRef<&str>) -> Option<Uuid> {
        self.with_cache(|cache| Some(cache.topic(topic).ok()?.topic.id))
    }

    /// The core takes a shallow copy, so that its requests change no reference count that other cores use.
    pub fn swap_cache(&self, cache: &MetadataCache) {
        self.cache.replace(Arc::new(cache.clone()));
    }

    pub fn mark_published(&self, offset: u64) {
        self.published_offset.set(offset);
        self.published.notify();
    }

    /// Returns once every core routes by an image with at least this offset. Every replica that was open then has the role
    /// that the image gives it, and new ones may still be opening.
    pub async fn until_published(&self, offset: u64) {
        self.published.until(|| self.published_offset.get() >= offset).await;
    }

    /// Returns once every core routes by an image for which `condition` holds.
    pub async fn until(&self, condition: impl Fn(&MetadataCache) -> bool) {
        self.published.until(|| self.with_cache(&condition)).await;
        self.until_published(self.cache().image.offset).await;
    }

    /// Whether other brokers may lead this core's partitions without its knowing. A client that seems to be ahead of a log
    /// may then be right, so it is made to ask again, and spared an error that would end a producer or rewind a consumer.
    pub fn may_be_stale(&self) -> bool {
        self.quorum.lease_offset().is_none_or(|offset| self.published_offset.get() < offset)
    }
}
