<?xml version="1.0" encoding="UTF-8"?>
<!-- The domain of opsdht. Its servers and crawlers all need the same topics. -->
<root>
  <ops_config type="DefaultOPSConfigImpl">
    <domains>
      <element type="Domain">
        <domainID>Dht</domainID>
        <domainAddress>239.68.72.84</domainAddress>
        <!-- To reach other hosts, give their subnet, such as 10.0.0.0/24. Sightings hold peers' addresses, so that takes a keyFile too. -->
        <localInterface>127.0.0.1</localInterface>
        <metaDataMcPort>7680</metaDataMcPort>
        <topics>
          <element type="Topic">
            <name>DhtStatus</name>
            <dataType>pipeline.Status</dataType>
            <port>7681</port>
            <delivery>stream</delivery>
          </element>
          <element type="Topic">
            <name>DhtOrders</name>
            <dataType>pipeline.Order</dataType>
            <port>7682</port>
            <delivery>reliable</delivery>
          </element>
          <element type="Topic">
            <name>DhtSightings</name>
            <dataType>pipeline.Sightings</dataType>
            <port>7683</port>
            <delivery>reliable</delivery>
          </element>
        </topics>
      </element>
    </domains>
  </ops_config>
</root>
