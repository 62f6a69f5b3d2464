// One file of the hub, brought to the disk through any number of broken connections.
#pragma once

#include "formats/hub_client.h"

// Downloads into `path`.incomplete, resuming what is there, checks it, and renames it to `path`.
bool hub_download(HubClient *client, const HubFile *file, const char *path, Error *error);
