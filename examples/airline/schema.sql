create table airlines (
    id text primary key check (id ~ '^[a-z0-9-]+$'),
    api_key_sha256 bytea not null unique,
    model_key text not null,
    loyalty_key text
);

create table seats (
    airline text references airlines,
    seat text,
    customer text,
    primary key (airline, seat)
);

create table refunds (
    idempotency_key text primary key,
    airline text not null references airlines,
    customer text not null,
    cents integer not null
);
