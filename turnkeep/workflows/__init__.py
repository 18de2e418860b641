"""The workflows. They import only the core and Temporal, so no deploy of user code can break one."""
