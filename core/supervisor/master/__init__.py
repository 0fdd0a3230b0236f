"""The process that `watchbill run` is: it starts, reloads and stops the pools."""
