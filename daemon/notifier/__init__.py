"""`slabwatch notify`: reads the alerts of every site from Redis, and tells people of them."""
