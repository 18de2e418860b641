"""A help desk that several airlines share: a FastAPI service with turnkeep inside it.

    pip install 'turnkeep[mcp]' 'psycopg[binary,pool]'
    psql "$DATABASE_URL" -f examples/airline/schema.sql
    uvicorn --factory examples.airline.service:create_api
    pytest examples/airline

Each airline is a tenant, with a row in `airlines`. Its sessions are named AIRLINE/CUSTOMER/TOPIC.
"""
